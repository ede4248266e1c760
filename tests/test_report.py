"""The overview in a real browser and on paper, and the pictures that it shows."""

import re

import numpy as np
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glioseg
from glioseg.pipeline.cases.case import Problem
from glioseg.pipeline.reports.drawing import COLOURS
from glioseg.pipeline.reports.masks import MaskSummary, write_mask_report
from glioseg.pipeline.reports.notebook import picture_html
from glioseg.pipeline.reports.pictures import case_picture, review_picture
from glioseg.pipeline.reports.sections import choose_sections
from glioseg.pipeline.reports.sheet import TILE, Tile, describe, sheet_of
from glioseg.pipeline.reports.view import CaseView, Mark, ShownMask
from glioseg.pipeline.reports.viewer import viewer_page
from glioseg.pipeline.reports.visits import Visit, VisitPlot
from glioseg.transforms.core.geometry import Volume
from tests.helpers import save
from tests.pages import (
    HOSTILE,
    LESION,
    SATELLITE,
    ball,
    coloured,
    decoded,
    depths_of,
    phantom_view,
    stored,
)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    truth = np.zeros((40, 40, 40), np.uint8)
    truth[10:20, 10:20, 10:20] = 4
    for shift, case in ((0, HOSTILE), (9, "=1+1"), (2, "plain")):
        save(folder / f"truth/{case}_seg.nii.gz", truth)
        save(folder / f"pred/{case}.nii.gz", np.roll(truth, shift, axis=0))
        save(folder / f"perfect/{case}.nii.gz", truth)
    for out, compare in (("one", None), ("two", folder / "perfect")):
        paths = (folder / name for name in ("pred", "truth", out))
        glioseg.evaluate(*paths, compare=compare, labels="brats2020")
    return folder


def column(page, title):
    number = page.locator("#cases thead th").all_text_contents().index(title)
    return page.locator(f"#cases tbody td:nth-child({number + 1})").all_text_contents()


def tiles(picture):
    """Return a picture's tiles by row and column, without its title and its key."""
    pixels = decoded(picture)[28:-28]
    return [np.hsplit(row, row.shape[1] // TILE) for row in np.vsplit(pixels, len(pixels) // TILE)]


def test_the_worst_case_comes_first_and_names_stay_text(visit, scored):
    page = visit(scored / "one/report.html")
    assert column(page, "Case") == ["=1+1", "plain", HOSTILE]
    assert column(page, "WT Lesion Dice") == ["0.100", "0.800", "1.000"]
    assert page.title() == "Evaluation · glioseg"
    assert page.locator("script").count() == 1


def test_columns_sort_both_ways_and_the_pictures_follow(visit, scored):
    page = visit(scored / "one/report.html")
    for order in ([HOSTILE, "plain", "=1+1"], ["=1+1", "plain", HOSTILE]):
        page.get_by_role("button", name="WT HD95").press("Enter")
        assert column(page, "Case") == page.locator("section h3").all_text_contents() == order
    assert page.locator("[aria-sort=descending] :focus").text_content() == "WT HD95 mm"


def test_the_keyboard_goes_to_a_viewer_and_back_to_its_row_in_the_same_order(visit, scored):
    page = visit(scored / "one/report.html")
    page.get_by_role("button", name="WT HD95").press("Enter")
    page.get_by_role("link", name=HOSTILE, exact=True).press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Back to the report").wait_for()
    assert page.locator("h1").text_content() == HOSTILE
    page.get_by_role("link", name="Back to the report").press("Enter")
    page.locator("section:focus", has_text=HOSTILE).wait_for()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.locator("#cases :focus").text_content() == HOSTILE == column(page, "Case")[0]


def test_a_comparison_names_both_models_and_gives_each_difference(visit, scored):
    page = visit(scored / "two/report.html")
    assert page.locator("h1").text_content() == "Comparison of pred and perfect on 3 cases"
    assert column(page, "pred: mean Dice") == ["0.100", "0.800", "1.000"]
    assert column(page, "ET Dice difference") == ["+0.900", "+0.200", "+0.000"]
    assert "perfect minus pred, paired" in page.locator("h2").all_text_contents()


def test_it_fits_a_telephone_in_the_dark_and_the_key_stays_in_view(visit, scored):
    page = visit(scored / "two/report.html", width=390, color_scheme="dark")
    assert decoded(page.screenshot()).mean() < 60
    picture = page.locator("section img").last
    picture.scroll_into_view_if_needed()
    assert picture.evaluate("async img => (await img.decode(), img.naturalWidth)") == 3 * TILE
    assert page.locator("#key").bounding_box()["y"] == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_doubt_visits_failures_and_files_passed_over_are_told(visit, tmp_path):
    doubts = {"WT": 0.05, "TC": 0.4}
    cases = [
        MaskSummary("p1_a", {"WT": 10}, patient="p1", visit="May", doubt=0.3, edited=True),
        MaskSummary("p1_b", {"WT": 40}, patient="p1", visit="June", dropped=[{"volume_ml": 0.3}]),
        MaskSummary("p2", {"WT": 5}, patient="p2", doubt=0.2, region_doubt=doubts, doubtful=["TC"]),
    ]
    failures, passed_over = [Problem("p3", "It is blank.")], [("p1/dwi.nii", "It is diffusion.")]
    write_mask_report(tmp_path, "Segmentation", [], cases, failures, passed_over)
    page = visit(tmp_path / "report.html")
    assert column(page, "Case") == ["p2", "p1_a", "p1_b"]
    assert page.locator("#cases .flagged").all_text_contents() == ["0.400"]
    text = page.locator("body").inner_text()
    said = ("expected to lose", "It is blank", "p1/dwi.nii", "is diffusion", "edited", "0.30 mL")
    assert [words for words in said if words not in text] == []
    assert page.locator(".plot h3").all_text_contents() == ["p1"]
    may, june = (float(dot.get_attribute("cy")) for dot in page.locator(".plot circle").all())
    zero = float(page.locator(".plot .grid").first.get_attribute("y1"))
    assert zero - june == pytest.approx(4 * (zero - may))


@pytest.mark.parametrize(("largest", "top"), [(0, 1), (7, 8), (50, 50), (213, 250)])
def test_a_plot_s_axis_reaches_the_largest_volume(largest, top):
    plot = VisitPlot("p", [Visit(f"p{n}", "2031-01-01", {"WT": largest}) for n in range(30)])
    assert plot.ticks_ml[-1] == pytest.approx(top)
    assert plot.labels[:4] == ["1", "", "", "4"]


def test_the_middle_slice_s_report_claims_nothing_that_it_lacks(visit, phantoms, tmp_path):
    glioseg.segment_cases(phantoms / "phantom_000", tmp_path, model="brats_middle_slice")
    text = visit(tmp_path / "report.html").locator("body").inner_text().lower()
    assert "whole tumour on flair: axial 32" in text
    absent = ("doubt", "coronal", "sagittal", "front", "core", "enhancing", " ml")
    assert [word for word in absent if word in text] == []


def test_120_cases_print_with_every_row_and_each_picture_beside_its_name(visit, tmp_path):
    def picture(number):  # its shape is that of a real one, and its grey tells whose it is
        tile = Tile(np.full((TILE, TILE, 3), 2 * number, np.uint8), 2, "")
        return sheet_of("", [[tile] * 3] * (2 + (number % 5 == 0)), ["WT"], "")

    cases = [
        MaskSummary(f"case_{n:03}", {"WT": 1000 + n}, pictures=[picture(n)]) for n in range(120)
    ]
    passed_over = [(f"unused_{n}.nii", "It is a map.") for n in range(20)]
    write_mask_report(tmp_path, "Segmentation", [], cases, [], passed_over)
    sheets = pypdfium2.PdfDocument(visit(tmp_path / "report.html", color_scheme="dark").pdf())
    rows, beside = [], []
    for sheet in sheets:
        text = sheet.get_textpage()
        rows += re.findall(r"case_(\d+) 1\1\.0", text.get_text_range())
        for image in sheet.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]):
            left, bottom, _, top = image.get_bounds()
            words = "".join(text.get_text_bounded(0, bottom, left, top).split())
            (name,) = re.findall(r"case_(\d+)", words)
            grey = image.get_bitmap().to_numpy()[TILE // 2, TILE // 2].mean()
            assert grey == pytest.approx(2 * int(name), abs=1.9)
            beside.append(name)
    assert rows == beside == [f"{n:03}" for n in range(120)]
    assert "unused_19.nii" in sheets[0].get_textpage().get_text_range()


@pytest.mark.parametrize("axes", ["RAS", "LPS", "IRP"])
def test_the_patient_s_right_is_on_the_picture_s_left(axes):
    for tile in tiles(case_picture(phantom_view(axes)))[0]:
        contour = np.argwhere(coloured(tile, "WT"))
        lesion = np.argwhere(tile[24:-24].min(axis=2) > 200) + (24, 0)  # noqa: RUF005
        assert (contour.mean(axis=0) < 0.45 * TILE).all()
        assert lesion.mean(axis=0) == pytest.approx(contour.mean(axis=0), abs=3)


def test_pictures_cut_the_largest_sections_and_name_them():
    depths = depths_of()
    depths[58:68, 56, 40] = 1  # a spur, along which the tumour is longest
    marks = [Mark("lesion", SATELLITE, 0.4)]
    picture = case_picture(phantom_view(masks=[ShownMask("Mask", stored(depths, "LAS"), marks)]))
    assert describe(picture)["caption"] == (
        "Whole tumour on FLAIR: axial 40, coronal 56, sagittal 21. "
        "Core on T1ce: axial 40, coronal 56, sagittal 21. Lesion, 0.40 mL on FLAIR: axial 20."
    )
    whole, core, _ = (row[0] for row in tiles(picture))
    assert [coloured(whole, region).any() for region in ("WT", "TC")] == [True, False]
    assert [coloured(core, region).any() for region in ("WT", "TC")] == [False, True]


def test_with_a_truth_they_cut_the_missed_lesion_and_not_a_larger_thin_rim():
    truth = depths_of(satellite=True) | (ball(LESION, 10.4) & (depths_of() == 0))
    whole, core, *_ = choose_sections(phantom_view(truth=stored(truth)))
    assert [section.index for section in whole] == list(SATELLITE[::-1])
    assert [section.index for section in core] == list(LESION[::-1])


def test_one_window_serves_the_whole_volume():
    first_row, *_, last_row = tiles(
        case_picture(
            phantom_view(
                masks=[ShownMask("Mask", stored(depths_of()), [Mark("dropped", SATELLITE, 1)])]
            )
        )
    )
    with_lesion, without = (row[0][170:180, 120:130].mean() for row in (first_row, last_row))
    assert with_lesion == pytest.approx(without, abs=2)


def test_a_brain_s_outline_has_its_own_colour_and_no_face_is_shown():
    head = stored(np.random.default_rng(0).uniform(1, 2, depths_of().shape))
    picture = review_picture("p1", {"t1": head}, stored(ball((35, 42, 30), 18)))
    assert describe(picture)["key"] == ["brain"]
    assert len(set(COLOURS.values())) == len(COLOURS)
    for tile in tiles(picture)[0]:
        assert coloured(tile, "brain").any()
        assert tile[30:45, 30:45].max() < 20 < tile[130:150, 30:45].mean()


@given(st.integers(0, 10**6))
def test_any_grids_and_contents_can_be_shown(seed):
    rng = np.random.default_rng(seed)

    def volume(highest, dtype=np.uint8):
        shape = rng.choice([1, 2, 9, 17], 3, p=[0.1, 0.1, 0.4, 0.4])
        voxels = rng.integers(1, highest + 1, shape) * (rng.random(shape) < rng.choice([0, 0.1, 1]))
        affine = np.diag([*rng.choice([-5, -1, 0.4, 1], 3), 1])[[*rng.permutation(3), 3]]
        affine[:3, 3] = rng.choice([0, 0.3, 500], 3, p=[0.6, 0.3, 0.1])
        return Volume(voxels.astype(dtype), affine)

    marks = [Mark("lesion", rng.normal(0, 20, 3), 1.0)]
    view = CaseView(
        "é\udcff\n" * 80,
        {"t2": volume(1, np.int16), "t1ce": volume(999, np.float32)},
        [ShownMask("Mask", volume(3), marks) for _ in range(rng.integers(1, 3))],
        volume(3) if seed % 2 else None,
    )
    assert describe(case_picture(view))["caption"].startswith("Whole tumour")
    assert b"NaN" not in viewer_page(view)


def test_a_notebook_shows_the_picture_the_volumes_and_the_warnings():
    html = picture_html(phantom_view(warnings=[HOSTILE]))
    assert html.startswith('<img src="data:image/webp;base64,')
    assert f"WT {np.count_nonzero(depths_of()) / 1000:.1f} mL" in html
    assert "Warning: &lt;script&gt;" in html
