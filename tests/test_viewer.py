"""A case's viewer, in a real browser."""

import base64

import numpy as np
import pytest
from scipy import ndimage

import glioseg
from glioseg.pipeline.cases.find import find_cases
from glioseg.pipeline.phantoms import make_phantom
from glioseg.pipeline.reports import brains
from glioseg.pipeline.reports.pictures import case_picture
from glioseg.pipeline.reports.view import CaseView, Mark, ShownMask
from glioseg.pipeline.reports.viewer import viewer_page
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume
from glioseg.transforms.core.labels import DEFAULT_SCHEME
from tests.helpers import save, voxels
from tests.pages import (
    HOSTILE,
    LESION,
    SATELLITE,
    ball,
    coloured,
    decoded,
    depths_of,
    embedded_scans,
    phantom_view,
    scans_of_phantom,
    stored,
)

PLANES = ("sagittal", "coronal", "axial")  # by the axis that they cut


@pytest.fixture
def show(visit, tmp_path):
    def shown(view, **options):
        (tmp_path / "viewer.html").write_bytes(viewer_page(view))
        return visit(tmp_path / "viewer.html", **options)

    return shown


def numbers(page):
    return [int(page.locator(f"#{plane} output").text_content()) for plane in PLANES]


def canvas(page, plane="axial", mask=0):
    script = "c => new Promise(done => requestAnimationFrame(() => done(c.toDataURL())))"
    address = page.locator(f"#{plane} canvas").nth(mask).evaluate(script)
    return decoded(base64.b64decode(address.partition(",")[2]))


def bright(pixels):
    return pixels.min(axis=2) > 200


def centre(found):
    """Return the middle of some pixels, as shares of the picture's height and width."""
    places = np.argwhere(found)
    return (places.min(axis=0) + places.max(axis=0)) / 2 / found.shape


@pytest.mark.parametrize(
    ("axes", "expected"), [("RAS", [48, 56, 40]), ("LPS", [21, 27, 40]), ("IRP", [48, 27, 19])]
)
def test_an_off_centre_lesion_is_on_its_own_side_in_each_plane(show, axes, expected):
    page = show(phantom_view(axes))
    page.get_by_role("button", name="Lesion 1").click()
    assert numbers(page) == expected
    for plane, left, top in (("axial", "R", "A"), ("coronal", "R", "S"), ("sagittal", "A", "S")):
        pixels = canvas(page, plane)
        assert (centre(coloured(pixels, "WT")) < 0.45).all()
        assert centre(bright(pixels)) == pytest.approx(centre(coloured(pixels, "WT")), abs=0.006)
        assert page.locator(f"#{plane} :is(.left, .top)").all_text_contents() == [left, top]


def test_keys_page_through_every_slice_and_the_lesion_is_on_its_own(show):
    page = show(phantom_view())
    for axis, plane in enumerate(PLANES):
        page.locator(f"#{plane} input").press("End")
        assert numbers(page)[axis] == depths_of().shape[axis] - 1
        page.keyboard.press("Home")
        for key in ["PageUp"] * (LESION[axis] // 10 - 1) + ["ArrowUp"] * (LESION[axis] % 10):
            page.keyboard.press(key)
        assert numbers(page)[axis] == LESION[axis] - 10
        assert not coloured(canvas(page, plane), "WT").any()
        page.keyboard.press("ArrowUp")
        assert coloured(canvas(page, plane), "WT").any()
        assert page.locator(f"#{plane} input:focus").count() == 1


def test_wheel_and_drag_page_a_plane_and_a_click_moves_the_others(show):
    page = show(phantom_view())
    for axis, plane in enumerate(PLANES):
        before = numbers(page)
        page.locator(f"#{plane} canvas").hover()
        page.mouse.wheel(0, 100)
        page.locator(f"#{plane} output", has_text=str(before[axis] - 1)).wait_for()
        page.mouse.down()
        page.locator(f"#{plane} canvas").hover(position={"x": 20, "y": 200})
        page.mouse.up()
        moved = np.subtract(numbers(page), before)
        assert moved[axis] < -5
        assert np.count_nonzero(moved) == 1
    page.locator("#axial canvas").click()
    assert numbers(page)[:2] == pytest.approx([35, 42], abs=1)


def test_sequence_contours_window_and_zoom_change_the_picture(show):
    page = show(phantom_view())
    page.keyboard.press("c")
    flair = canvas(page)
    assert not coloured(flair, "WT").any()
    page.get_by_role("button", name="T1ce").click()
    assert bright(canvas(page)).sum() == pytest.approx(bright(flair).sum() / 7.4, rel=0.3)
    page.keyboard.press("1")
    page.get_by_label("Level").fill("20")
    assert canvas(page).mean() > 2 * flair.mean()
    page.get_by_role("button", name="Reset").click()
    page.get_by_label("Zoom").fill("2")
    assert bright(canvas(page)).sum() == pytest.approx(4 * bright(flair).sum(), rel=0.05)
    assert centre(bright(canvas(page))) == pytest.approx(centre(bright(flair)), abs=0.01)


def test_the_mouse_zooms_moves_and_windows_without_paging(show):
    page = show(phantom_view())
    start, before = numbers(page), canvas(page)
    page.locator("#axial canvas").hover()
    page.keyboard.down("Control")
    for _ in range(3):
        page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function("() => document.getElementById('zoom').value > 1.7")
    page.keyboard.down("Shift")
    for button, x, y in (("left", 350, 380), ("right", 350, 280)):
        page.mouse.down(button=button)
        page.mouse.move(x, y)
        page.mouse.up(button=button)
    assert centre(coloured(canvas(page), "WT"))[1] > centre(coloured(before, "WT"))[1] + 0.05
    assert page.get_by_label("Level").input_value() == "78"
    assert numbers(page) == start


def test_the_list_jumps_to_a_dropped_candidate_by_key(show):
    page = show(phantom_view())
    page.keyboard.press("n")
    page.keyboard.press("n")
    assert numbers(page) == list(SATELLITE)
    assert "probability 0.6" in page.locator(":focus").text_content()
    assert page.get_by_role("button", name="T1ce", pressed=True).count() == 1


def test_a_scan_on_an_oblique_grid_of_thick_slices_lies_under_its_mask(show):
    turn = np.eye(4)
    turn[:3] = [[0.8, -0.3, 0, 10], [0.3, 0.8, 0, -15], [0, 0, 3, 1]]
    flair = stored(scans_of_phantom()["flair"]).on(Grid((110, 110, 20), turn))
    pixels = canvas(show(phantom_view(scans={"flair": Volume(flair, turn)})))
    assert centre(bright(pixels)) == pytest.approx(centre(coloured(pixels, "WT")), abs=0.006)


def test_two_models_show_side_by_side_and_each_error_is_a_click_away(visit, tmp_path):
    false = (45, 25, 30)
    masks = {
        "truth/p1/p1_seg": depths_of(satellite=True),
        "timid/p1": depths_of(),
        "bold/p1": depths_of(satellite=True) + ball(false, 4.5),
    }
    for name, depths in masks.items():
        save(tmp_path / f"{name}.nii.gz", DEFAULT_SCHEME.to_labels(depths))
    save(tmp_path / "truth/p1/p1_flair.nii.gz", scans_of_phantom()["flair"])
    folders = (tmp_path / name for name in ("timid", "truth", "out"))
    glioseg.evaluate(*folders, compare=tmp_path / "bold", labels="brats2020")
    page = visit(tmp_path / "out/cases/p1.html")
    assert page.locator("#axial .owner").all_text_contents() == ["timid", "bold"]

    def tinted(mask):
        red, green, blue = np.moveaxis(canvas(page, mask=mask).astype(int), 2, 0)
        return [
            (np.minimum(green - red, green - blue) > 20).sum() > 100,
            (np.minimum(red, blue) - green > 20).sum() > 100,
        ]

    page.locator(".missed button").click()
    assert numbers(page) == list(SATELLITE)
    assert [tinted(0), tinted(1)] == [[True, False], [False, False]]
    page.locator(".false button").click()
    assert numbers(page) == list(false)
    assert [tinted(0), tinted(1)] == [[False, False], [False, True]]


def test_a_single_slice_claims_no_other_plane_region_or_volume(show):
    middle = stored(depths_of()).cropped((slice(0, 70), slice(0, 84), slice(40, 41)))
    page = show(phantom_view(masks=[ShownMask("Mask", middle)], regions=("WT",)))
    assert coloured(canvas(page), "WT").any()
    assert not coloured(canvas(page), "TC").any()
    text = page.locator("body").inner_text().lower()
    assert [word for word in ("coronal", "core", " ml", "doubt") if word in text] == []


def test_an_empty_mask_with_no_scan_still_opens(show):
    view = CaseView("empty", {}, [ShownMask("Mask", stored(0 * depths_of()))])
    assert not coloured(decoded(case_picture(view))[30:300], "WT").any()
    assert "no tumour" in show(view).locator("#position").text_content()


def test_it_fits_a_telephone_in_the_dark_and_names_stay_text(show):
    marks = [Mark("lesion", LESION, 1, note=HOSTILE)]
    masks = [ShownMask(f"</script>{n}" * 9, stored(depths_of()), marks) for n in (1, 2)]
    view = phantom_view(case=HOSTILE * 3, masks=masks, truth=stored(depths_of()), notes=[HOSTILE])
    page = show(view, width=390, color_scheme="dark", has_touch=True)
    assert page.title() == f"{HOSTILE * 3} · glioseg"
    assert page.locator("script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert decoded(page.locator("aside").screenshot()).mean() < 60
    page.locator("#axial canvas").first.tap()
    assert numbers(page)[:2] == pytest.approx([35, 42], abs=1)


def test_fine_noisy_scans_still_make_a_small_page():
    noise = np.random.default_rng(0).integers(1, 999, (200, 240, 160), np.int16)
    fine = Volume(np.asfortranarray(noise), np.diag([0.35, 0.35, 0.375, 1]))
    viewer = viewer_page(phantom_view(scans={"flair": fine, "t2": fine}))
    assert len(viewer) < 1_800_000
    assert b"shows FLAIR, T2 in larger voxels" in viewer


@pytest.mark.parametrize("brain_is_found", [True, False])
def test_a_head_is_cut_to_its_brain_or_left_out(monkeypatch, brain_is_found):
    brain = ball((35, 42, 30), 20)

    def brain_of(heads):
        if not brain_is_found:
            raise InputError("no brain was found.")
        return stored(brain)

    scans = {name: stored(scan, "LPS") for name, scan in scans_of_phantom().items()}
    monkeypatch.setattr(brains, "has_skull", lambda scan: scan.voxels is scans["flair"].voxels)
    monkeypatch.setattr(brains, "brain_of", brain_of)
    shown, (note,) = brains.without_faces(scans)
    assert "face" in note
    assert list(shown) == (["flair", "t1ce"] if brain_is_found else [])
    for scan in shown.values():
        assert np.array_equal(scan.on(stored(brain).grid) != 0, brain)


def test_a_head_that_is_declared_stripped_still_stays_out_of_its_viewer(monkeypatch, tmp_path):
    def brain_of(heads):
        raise InputError("no brain was found.")

    monkeypatch.setattr(brains, "brain_of", brain_of)
    brain = make_phantom(0, (88, 88, 60), 2.5)["flair"]
    distance_mm = 2.5 * ndimage.distance_transform_edt(voxels(brain) == 0)
    scalp = np.int16(600 * ((distance_mm > 6) & (distance_mm < 13)))
    save(tmp_path / "data/p1/flair.nii.gz", voxels(brain) + scalp, brain.affine)
    save(tmp_path / "data/p2/flair.nii.gz", voxels(brain), brain.affine)
    glioseg.segment_cases(tmp_path / "data", tmp_path / "out", skull="stripped")
    assert embedded_scans((tmp_path / "out/cases/p1.html").read_bytes()) == {}
    assert list(embedded_scans((tmp_path / "out/cases/p2.html").read_bytes())) == ["flair"]


def test_segment_and_measure_lead_from_the_overview_to_the_lesion(visit, phantoms, tmp_path):
    data, masks = phantoms / "phantom_000", tmp_path / "masks"
    glioseg.segment_cases(data, masks)
    glioseg.measure(masks, data, tmp_path / "tables", viewers=True)
    middle = np.argwhere(voxels(data / "phantom_000_seg.nii.gz")).mean(axis=0)
    for folder in ("masks", "tables"):
        page = visit(tmp_path / folder / "report.html")
        page.get_by_role("link", name="Open the viewer", exact=True).click()
        page.wait_for_selector("body[aria-busy=false]")
        assert page.locator("[data-sequence]").count() == 4
        page.get_by_role("button", name="Lesion 1").click()
        assert numbers(page) == pytest.approx(middle, abs=4)


def test_a_real_head_s_viewer_holds_its_brain_alone(real_data, tmp_path):
    case = find_cases(real_data / "heads", "binary").cases[0]
    glioseg.evaluate(case.label, case.label.parent, tmp_path, labels="binary")
    scans = embedded_scans(next(tmp_path.glob("cases/*.html")).read_bytes())
    assert set(scans) == set(case.sequences)
    for levels, voxel_mm3 in scans.values():
        shown = ndimage.binary_fill_holes(levels > 20)
        assert 900 < shown.sum() * voxel_mm3 / 1000 < 1900  # a head has over 3,000 mL
