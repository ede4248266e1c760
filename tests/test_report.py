import io

import numpy as np
import pytest
from PIL import Image

import glioseg
from glioseg.pipeline.reports.pictures import case_picture
from glioseg.transforms.core.geometry import Volume
from tests.helpers import save

HOSTILE = '<script>document.title="x"'


@pytest.fixture
def page(browser, tmp_path):
    truth = np.zeros((40, 40, 40), np.uint8)
    truth[10:20, 10:20, 10:20] = 4
    for shift, case in ((0, HOSTILE), (9, "=1+1"), (2, "plain")):
        save(tmp_path / f"truth/{case}_seg.nii.gz", truth)
        save(tmp_path / f"pred/{case}.nii.gz", np.roll(truth, shift, axis=0))
    glioseg.evaluate(tmp_path / "pred", tmp_path / "truth", tmp_path / "out", labels="brats2020")
    page = browser.new_page()
    page.complaints = []
    page.on("pageerror", lambda error: page.complaints.append(error))
    page.on(
        "request",
        lambda r: (
            r.url.startswith("data:") or r.is_navigation_request() or page.complaints.append(r)
        ),
    )
    page.goto((tmp_path / "out/report.html").as_uri())
    yield page
    page.close()


def cases(page):
    return page.locator("#cases tbody td:first-child").all_text_contents()


def test_the_worst_case_comes_first_and_names_stay_text(page):
    assert cases(page) == ["=1+1", "plain", HOSTILE]
    assert page.title() == "Evaluation · glioseg"
    assert page.locator("script").count() == 1


def test_columns_sort_both_ways(page):
    page.get_by_role("button", name="WT HD95 mm").click()
    assert cases(page) == [HOSTILE, "plain", "=1+1"]
    page.get_by_role("button", name="WT HD95 mm").click()
    assert cases(page) == ["=1+1", "plain", HOSTILE]


def test_pictures_show_with_no_other_file(page):
    page.get_by_role("link", name="plain", exact=True).click()
    picture = page.locator("#case-plain img")
    assert picture.evaluate("async img => (await img.decode(), img.naturalWidth)") == 840
    assert page.complaints == []


@pytest.mark.parametrize("flip", [1, -1])
def test_the_patient_s_right_is_on_the_picture_s_left(flip):
    depths = np.zeros((60, 60, 60), np.uint8)
    depths[45:55, 45:55, 45:55] = 1  # right, front, top
    picture = case_picture(None, Volume(depths[::flip], np.diag([flip, 1, 1, 1.0])))
    pixels = np.asarray(Image.open(io.BytesIO(picture))).astype(int)
    for tile in np.split(pixels[..., 2] - pixels[..., 0] > 50, 3, axis=1):
        assert tile[:150, :150].sum() == tile.sum() > 0
