"""Volumes, diameters, sides and follow-up, on shapes whose answers are known by construction."""

import csv
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

import glioseg
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.measuring.diameters import rano_diameters
from glioseg.pipeline.measuring.masks import FoundMasks
from glioseg.pipeline.phantoms import make_phantom
from glioseg.transforms.core.geometry import Grid, Volume
from tests.helpers import python, read, reoriented, save, voxels

GRID = Grid((64, 64, 40), from_matvec(np.eye(3), (-31.5, -31.5, -19.5)))


def motion(degrees=(0, 0, 0), shift_mm=(0, 0, 0)):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift_mm)


def centred_grid(shape, spacing_mm, degrees=(0, 0, 0)):
    axes = from_matvec(np.diag(spacing_mm), -np.multiply(spacing_mm, np.subtract(shape, 1) / 2))
    return Grid(shape, motion(degrees) @ axes)


def ellipsoid(grid, radii_mm, centre_mm=(0, 0, 0), degrees=(0, 0, 0)):
    points = apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))
    own = (points - centre_mm) @ motion(degrees)[:3, :3]
    return np.square(own / radii_mm).sum(axis=-1) <= 1


def ball_ml(*radii_mm):
    return 4 / 3 * np.pi * np.prod(np.broadcast_to(radii_mm, 3)) / 1000


def tumour(grid, centre_mm, radius_mm):
    """Oedema out to the radius, an enhancing ring out to 0.7 of it, and necrosis inside 0.4."""
    labels = np.zeros(grid.shape, np.uint8)
    for value, share in ((2, 1), (4, 0.7), (1, 0.4)):
        labels[ellipsoid(grid, share * radius_mm, centre_mm)] = value
    return labels


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def measure(*arguments):
    return main(["measure", *map(str, arguments)])


@settings(max_examples=20, phases=["generate"])
@given(
    spacing_mm=st.sampled_from([(1, 1, 1), (-0.7, 0.9, 5), (1, -1, 3), (4, 1, 1), (1, 4, -1)]),
    tilt=st.tuples(*[st.floats(-25, 25)] * 3),
    turn=st.floats(0, 180),
    across_mm=st.floats(9, 18),
)
def test_an_ellipsoid_s_diameters_are_right_on_any_grid(spacing_mm, tilt, turn, across_mm):
    shape = tuple(int(60 / abs(side)) | 1 for side in spacing_mm)
    upright, grid = centred_grid(shape, spacing_mm), centred_grid(shape, spacing_mm, tilt)
    # Its longest axis runs from head to foot, where no axial diameter may follow it.
    depths = ellipsoid(upright, (22, across_mm, 28), degrees=(0, 0, turn)).astype(np.uint8) * 3
    stored = reoriented(nib.Nifti1Image(depths, grid.affine), "SLA")
    found = rano_diameters(Volume(voxels(stored), stored.affine))
    assert found == pytest.approx((44, 2 * across_mm), abs=max(map(abs, spacing_mm[:2])))


def test_a_diameter_crosses_necrosis_but_does_not_join_two_foci():
    depths = ellipsoid(GRID, (30, 20, 10)).astype(np.uint8)
    depths[ellipsoid(GRID, 10, (-15, 0, 0))] = depths[ellipsoid(GRID, 4, (20, 0, 0))] = 3
    depths[ellipsoid(GRID, 7, (-15, 0, 0))] = 2
    assert rano_diameters(Volume(depths, GRID.affine)) == pytest.approx((20, 20), abs=1)
    assert rano_diameters(Volume(np.minimum(depths, 2), GRID.affine)) == (0, 0)


def test_the_perpendicular_is_a_chord_of_the_lesion_not_the_width_of_its_shadow():
    slab = np.full((40, 30, 1), 3, np.uint8)
    assert rano_diameters(Volume(slab, np.eye(4))) == pytest.approx((50, 37.5), abs=1)
    assert rano_diameters(Volume(slab[:1, :1], np.eye(4))) == pytest.approx((1, 1), abs=0.5)


def test_each_lesion_is_measured_on_an_oblique_grid_with_thick_slices(tmp_path):
    grid = centred_grid((130, 90, 15), (-0.9, 0.9, 5), (12, -8, 20))
    labels = tumour(grid, (-25, -5, 2), 22) + tumour(grid, (30, 12, -3), 12)
    labels[2, 2, 0] = 2
    save(tmp_path / "masks/p1_seg.nii.gz", labels, grid.affine)
    tables = glioseg.measure(tmp_path / "masks")
    (case,) = tables.volumes.itertuples()
    assert (case.case, case.lesions, case.specks_ml, case.slice_mm) == ("p1", 2, 0.004, 5)
    assert case.wt_ml == pytest.approx(ball_ml(22) + ball_ml(12), rel=0.02)
    assert case.necrosis_ml == pytest.approx(ball_ml(8.8) + ball_ml(4.8), rel=0.05)
    assert case.oedema_ml + case.necrosis_ml + case.enhancing_ml == pytest.approx(case.wt_ml, 1e-3)
    assert tables.lesions["tc_ml"].tolist() == pytest.approx([ball_ml(15.4), ball_ml(8.4)], 0.05)
    centres = tables.lesions[["centre_x_mm", "centre_y_mm", "centre_z_mm"]]
    assert np.allclose(centres, [(-25, -5, 2), (30, 12, -3)], atol=0.5)
    for column in ("et_diameter_mm", "et_perpendicular_mm"):
        assert tables.lesions[column].tolist() == pytest.approx([30.8, 16.8], abs=1)
    assert case.et_products_mm2 == pytest.approx(30.8**2 + 16.8**2, rel=0.05)
    assert tables.volumes[["side", "brain_ml", "edited"]].isna().all(axis=None)
    assert tables.changes.empty


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ((1, 2, 4), None, {"wt_ml": 7, "tc_ml": 5, "et_ml": 4}),
        ((1, 1, 1), None, {"wt_ml": 7, "tc_ml": None}),
        ((255, 255, 255), None, {"wt_ml": 7, "et_products_mm2": None}),
        ((0, 0, 0), None, {"wt_ml": 0, "lesions": 0, "tumour_detected": False}),
        ((1, 2, 3), "decathlon", {"wt_ml": 7, "tc_ml": 6, "necrosis_ml": 2}),
        ((1, 3, 4), "brats2024", {"wt_ml": 3, "et_ml": 2, "cavity_ml": 4}),
    ],
)
def test_labels_are_declared_or_plain_from_their_values(values, labels, expected, tmp_path):
    mask = np.repeat(np.uint8(values), (10, 20, 40))[:, None, None] * np.ones((10, 10), np.uint8)
    (row,) = glioseg.measure(save(tmp_path / "p.nii.gz", mask), labels=labels).rows["volumes"]
    assert {column: row.get(column) for column in expected} == expected


def test_values_with_several_meanings_are_refused(tmp_path):
    save(tmp_path / "p.nii.gz", np.uint8([[[1, 2, 3]]]))
    with pytest.raises(InputError, match=r"values 1, 2, 3.*--labels"):
        glioseg.measure(tmp_path)


@pytest.fixture(scope="module")
def brain():
    """A brain of real size, with no tumour of its own in the masks below."""
    scan = voxels(make_phantom(0, (96, 96, 60), 2.4)["flair"])
    return Volume(scan, centred_grid(scan.shape, (-2.4, -2.4, 2.4)).affine)


def write_visit(root, case, brain, lesions, moved=None):
    affine = brain.affine if moved is None else moved @ brain.affine
    save(root / f"scans/{case}_flair.nii.gz", brain.voxels, affine)
    labels = sum(tumour(brain.grid, centre, radius) for centre, radius in lesions)
    return save(root / f"masks/{case}.nii.gz", labels, affine)


def test_the_side_is_judged_by_the_brain_s_own_midline(brain, tmp_path):
    cases = {
        "left": [((-14, 50, 0), 12)],
        "right": [((14, -50, 0), 12), ((-30, 0, 0), 4)],
        "across": [((2, 0, 0), 15)],
        "two": [((30, 0, 0), 25), ((-40, 0, 0), 7)],
    }
    for case, lesions in cases.items():  # by the header's axes, the first two lie the other way
        write_visit(tmp_path, case, brain, lesions, motion((10, 5, -25), (3, -60, 20)))
    volumes = glioseg.measure(tmp_path / "masks", tmp_path / "scans").volumes.set_index("case")
    sides = {"left": "left", "right": "right", "across": "both", "two": "both"}
    assert volumes["side"].to_dict() == sides
    brain_ml = np.count_nonzero(brain.voxels) * 2.4**3 / 1000
    assert volumes["brain_ml"].tolist() == pytest.approx([brain_ml] * 4, abs=0.1)


def test_visits_are_ordered_by_number_and_aligned_before_lesions_are_matched(brain, tmp_path):
    stays, goes, comes = (30, 20, 0), (-30, -30, 10), (-25, 40, -15)
    write_visit(tmp_path, "p_week-2", brain, [(stays, 12), (goes, 8)])
    write_visit(
        tmp_path, "p_week-10", brain, [(stays, 15), (comes, 7)], motion((6, -4, 9), [25] * 3)
    )
    assert measure(tmp_path / "masks", tmp_path / "scans", "-o", tmp_path / "out", "--viewers") == 0
    assert "cases/p_week-10.html" in (tmp_path / "out/report.html").read_text()
    (change,) = table(tmp_path / "out/changes.csv")
    assert [change[key] for key in ("patient", "case", "previous_case", "aligned", "warnings")] == [
        *("p", "p_week-10", "p_week-2", "True", "")
    ]
    assert [change[key] for key in ("new_lesions", "gone_lesions", "gone_lesion_numbers")] == [
        *"112"
    ]
    growth = (15**3 + 7**3) / (12**3 + 8**3)
    assert float(change["wt_change_percent"]) == pytest.approx(100 * (growth - 1), abs=6)
    assert float(change["et_products_change_mm2"]) > 0
    assert "treated brains" in change["note"]
    assert [row["new"] for row in table(tmp_path / "out/lesions.csv")] == ["", "", "False", "True"]

    (unaligned,) = glioseg.measure(tmp_path / "masks").rows["changes"]
    assert "new_lesions" not in unaligned
    assert "needs the scans" in unaligned["warnings"]


def test_a_lesion_that_the_earlier_scan_did_not_cover_is_new_only_with_a_warning(brain, tmp_path):
    write_visit(tmp_path, "p_visit1", brain.cropped(np.s_[0:96, 0:96, 0:40]), [((30, 0, 0), 12)])
    write_visit(tmp_path, "p_visit2", brain, [((30, 0, 0), 12), ((-10, 0, 45), 8)])
    (change,) = glioseg.measure(tmp_path / "masks", tmp_path / "scans").rows["changes"]
    assert (change["new_lesions"], "outside the other visit's" in change["warnings"]) == (1, True)


def test_masks_in_one_space_are_compared_without_scans_and_say_so(tmp_path):
    save(tmp_path / "p_2021-12-01.nii.gz", np.zeros(GRID.shape, np.uint8), GRID.affine)
    save(tmp_path / "p_2022-01-15.nii.gz", tumour(GRID, (0, 0, 0), 10), GRID.affine)
    (change,) = glioseg.measure(tmp_path).rows["changes"]
    assert (change["new_lesions"], change["aligned"], change["wt_change_percent"]) == (
        1,
        False,
        None,
    )
    assert "not aligned" in change["warnings"]


def test_visits_with_other_slices_or_in_no_clear_order_are_warned_of(tmp_path):
    thick = centred_grid((64, 64, 8), (1, 1, 5))
    names = {"a_visit1": GRID, "a_visit2": thick, "b_03-04-2021": GRID, "b_04-03-2021": GRID}
    for name, grid in names.items():
        save(tmp_path / f"{name}.nii.gz", tumour(grid, (0, 0, 0), 15), grid.affine)
    tables = glioseg.measure(tmp_path)
    (change,) = tables.rows["changes"]
    assert "5 mm thick, and the previous visit's 1 mm" in change["warnings"]
    assert "order of the visits" in tables.volumes["warnings"].iloc[-1]


@pytest.mark.parametrize("ending", [".nii", ".seg.nrrd", "_corrected.mha"])
def test_a_mask_that_a_viewer_cropped_and_turned_gives_the_same_rows(ending, brain, tmp_path):
    path = write_visit(tmp_path, "p", brain, [((30, 20, 10), 12)])
    expected = glioseg.measure(path.parent, tmp_path / "scans").rows
    image = sitk.DICOMOrient(sitk.ReadImage(path)[20:60, 20:70, 25:45], "RIP")
    path.unlink()
    sitk.WriteImage(sitk.Cast(image, sitk.sitkInt16), path.with_name(f"p{ending}"))
    assert glioseg.measure(path.parent, tmp_path / "scans").rows == expected


def test_every_mask_and_case_is_accounted_for(phantoms, tmp_path, capsys):
    masks, out = tmp_path / "masks", tmp_path / "out"
    masks.mkdir()
    for number in range(4):
        case = f"phantom_00{number}"
        shutil.copy(phantoms / case / f"{case}_seg.nii.gz", masks / f"{case}.nii.gz")
    shutil.copy(masks / "phantom_000.nii.gz", masks / "stranger.nii.gz")
    shutil.copy(masks / "phantom_001.nii.gz", masks / "phantom_001_pred.nii.gz")
    (masks / "phantom_002.nii.gz").write_bytes(b"broken")
    elsewhere = nib.load(masks / "phantom_003.nii.gz")
    save(
        masks / "phantom_003.nii.gz",
        voxels(elsewhere),
        motion(shift_mm=[200] * 3) @ elsewhere.affine,
    )
    assert measure(masks, phantoms, "-o", out) == 1
    rows = {row["case"]: row for row in table(out / "volumes.csv")}
    assert {case: bool(row["side"]) for case, row in rows.items()} == {
        "phantom_000": True,
        "phantom_003": False,
        "stranger": False,
    }
    assert "lies elsewhere" in rows["phantom_003"]["warnings"]
    failures = [failure["case"] for failure in read(out / "run.json")["failures"]]
    assert failures == ["phantom_001", "phantom_002"]
    assert "want of a mask: phantom_004, phantom_005" in capsys.readouterr().err
    assert measure(phantoms, "-o", out) == 1
    assert "another run" in capsys.readouterr().err


def test_a_correction_wins_over_the_mask_beside_it(tmp_path):
    for name in ("a.nii.gz", "a_corrected.nii.gz", "b/Segmentation.nii.gz", "c.nii.gz-label.nii"):
        save(tmp_path / name, np.ones((2, 2, 2), np.uint8))
    assert glioseg.measure(tmp_path).volumes["case"].tolist() == ["a", "b", "c"]
    save(tmp_path / "c_prob.nii.gz", np.full((2, 2, 2), 0.7))
    masks = FoundMasks(tmp_path, "abcd")
    found = [mask and str(mask.path.relative_to(tmp_path)) for mask in map(masks.get, "abcd")]
    assert found == ["a_corrected.nii.gz", "b/Segmentation.nii.gz", "c.nii.gz-label.nii", None]


def test_measuring_imports_neither_torch_nor_pandas(phantoms, tmp_path):
    arguments = ["measure", str(phantoms), str(phantoms), "-o", str(tmp_path)]
    code = (
        f"import sys; from glioseg.cli import main; assert main({arguments}) == 0; "
        "assert not {'torch', 'monai', 'pandas'} & set(sys.modules)"
    )
    python("-c", code)
    assert [row["lesions"] for row in table(tmp_path / "volumes.csv")] == ["1"] * 6
