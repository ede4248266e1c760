import os
import shutil
import subprocess
import zipfile

import pandas as pd
import pytest

from tests.helpers import ROOT, python


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "demo", "*.egg-info")
    source = shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=ignored)
    python("-m", "build", "--no-isolation", "--outdir", folder, source)  # by way of the sdist
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file_under_glioseg(wheel):
    files = [
        p for name in ("pipeline", "transforms", "bundles") for p in (ROOT / name).rglob("*.*")
    ]
    shipped = (p for p in files if p.suffix != ".pyc" and p.parent != ROOT / "bundles/shared")
    expected = {f"glioseg/{p.relative_to(ROOT).as_posix()}" for p in shipped}
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert expected | {"glioseg/data_manifest.json", "glioseg/py.typed"} <= names
    assert all(name.startswith("glioseg/") for name in names)


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    python("-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--target", site, wheel)
    return site


def test_the_shipped_bundles_are_reusable_from_the_installed_wheel(site, tmp_path):
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    chosen = ["tests/test_reuse.py", "-k", "brats_whole_volume", "--basetemp", tmp_path / "work"]
    assert " passed" in python("-m", "pytest", *chosen, **options).stdout


def test_the_demo_runs_from_the_installed_wheel(site, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = python("-c", "import glioseg; print(glioseg.find_bundle(None))", **options).stdout
    assert where.startswith(str(site.resolve()))
    subprocess.run([site / "bin/glioseg", "demo", "-o", "demo"], check=True, **options)
    assert pd.read_csv(tmp_path / "demo/scores.csv")["dice"].mean() > 0.7
    assert (tmp_path / "demo/report.html").stat().st_size > 10_000


def test_help_loads_nothing_heavy():
    imported = python("-X", "importtime", "-m", "glioseg", "--help").stderr.split()
    assert "glioseg.cli" in imported
    assert not {"torch", "monai", "numpy"} & set(imported)


def test_the_benchmarks_run():
    names = ("segmenting", "scoring", "preparing", "floor")  # the others start many processes
    table = python("-m", "benchmarks", "--quick", "--only", *names, cwd=ROOT).stdout
    assert [w for w in ("cold start", "Scoring", "Preparing", "GFLOP") if w not in table] == []
