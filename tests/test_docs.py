"""Runs every `sh` and `python` block of the manual, on phantoms, in this process."""

import re
import runpy
import shlex
import sys

import pytest

from glioseg.cli import main
from tests.helpers import ROOT, scans_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)


def run_command(line, monkeypatch):
    program, *arguments = shlex.split(line, comments=True)
    if program == "glioseg":
        assert main(arguments) == 0
    else:
        assert [program, *arguments[:2]] == ["python", "-m", "monai.bundle"]
        monkeypatch.setattr(sys, "argv", arguments[1:])
        runpy.run_module("monai.bundle", run_name="__main__")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_the_page_s_examples_run(page, phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bundles").symlink_to(ROOT / "bundles")
    scans = scans_of(phantoms / "phantom_000")
    places = {"DATA": phantoms, "FLAIR": scans["flair"], "T1CE": scans["t1ce"]}
    for language, code in BLOCK.findall(page.read_text()):
        code = re.sub(r"\b(DATA|FLAIR|T1CE)\b", lambda word: str(places[word[0]]), code)
        if language == "python":
            exec(code, {})
        else:
            for line in code.replace("\\\n", " ").splitlines():
                run_command(line, monkeypatch)
    assert len(list(tmp_path.iterdir())) > 1


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("bundles/*/docs/*.md")], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
