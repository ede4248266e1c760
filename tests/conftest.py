import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import glioseg
from glioseg.pipeline.phantoms import write_phantoms
from tests.helpers import QUICK

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before any test imports ONNX Runtime
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("phantoms"), 6)


@pytest.fixture
def data(phantoms, tmp_path):
    """Phantoms that a test may damage."""
    return shutil.copytree(phantoms, tmp_path / "data")


@pytest.fixture(scope="session")
def volume_run(phantoms, tmp_path_factory):
    settings = QUICK["brats_whole_volume"] | {"epochs": 3, "steps_per_epoch": 60}
    return glioseg.train(phantoms, tmp_path_factory.mktemp("volume_run"), **settings)


@pytest.fixture(scope="session")
def slice_run(phantoms, tmp_path_factory):
    settings = QUICK["brats_middle_slice"] | {"epochs": 40, "val_interval": 10}
    return glioseg.train(phantoms, tmp_path_factory.mktemp("slice_run"), **settings)


@pytest.fixture(scope="session")
def class_run(phantoms, tmp_path_factory):
    settings = QUICK["brats_multiclass"] | {"epochs": 3, "slices_per_case": 48}
    return glioseg.train(phantoms, tmp_path_factory.mktemp("class_run"), **settings)


@pytest.fixture(params=["volume_run", "slice_run", "class_run"])
def run(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def real_data():
    if "GLIOSEG_REAL_DATA" not in os.environ:
        pytest.skip("GLIOSEG_REAL_DATA names no folder of real scans")
    return Path(os.environ["GLIOSEG_REAL_DATA"])


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens local pages, and fails if one raises an error or asks for a file."""
    complaints, pages = [], []

    def check(request):
        if not (request.url.startswith("data:") or request.is_navigation_request()):
            complaints.append(request.url)

    def opened(path, width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", check)
        page.goto(path.as_uri())
        page.wait_for_selector("body:not([aria-busy=true])")
        return page

    yield opened
    for page in pages:
        page.close()
    assert complaints == []
