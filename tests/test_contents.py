"""Finding cases where only the voxels can tell what a file holds."""

import json

import nibabel as nib
import numpy as np
import pytest

from glioseg import find_cases
from glioseg.cli import main
from glioseg.pipeline.cases.masks import find_masks
from glioseg.pipeline.phantoms import make_phantom
from glioseg.transforms.core.mask_files import read_mask
from tests.dicom_files import write_series
from tests.helpers import scans_of
from tests.test_formats import segments, write


@pytest.fixture(scope="module")
def put():
    """Write files by name from one phantom's `flair`, `seg`, `brain`, `tissues` and the rest."""
    images = make_phantom(0, (40, 48, 32), spacing_mm=4)
    arrays = {key: np.asarray(image.dataobj) for key, image in images.items()}
    arrays["brain"] = np.uint8(arrays["t1"] > 0)
    arrays["tissues"] = np.uint8(np.digitize(arrays["t1"], (1, 250, 450)))
    arrays["oedema"] = np.uint8(arrays["seg"] == 2)

    def written(root, files):
        for name, key in files.items():
            write(root / (name if "." in name else f"{name}.nii.gz"), arrays[key], written.affine)
        return root

    written.arrays, written.affine = arrays, images["seg"].affine
    return written


def reasons(found):
    return {path.rpartition("/")[2].partition(".")[0]: why for path, why in found.passed_over}


def test_formats_may_be_mixed_in_one_case(put, tmp_path):
    names = {"flair.nii.gz": "flair", "t1.mha": "t1", "t1ce.nrrd": "t1ce", "t2.mgz": "t2"}
    put(tmp_path / "p1", names | {"Segmentation.seg.nrrd": "seg"})
    put(tmp_path / "p2", {"flair.hdr": "flair", "t1.mhd": "t1"})
    found = find_cases(tmp_path)
    assert [(len(c.images), bool(c.label), c.warnings) for c in found.cases] == [
        (4, True, ""),
        (2, False, ""),
    ]
    assert (found.problems, found.passed_over) == ([], [])


def test_an_analyze_file_is_warned_of(put, tmp_path):
    nib.save(nib.AnalyzeImage(put.arrays["flair"], put.affine), tmp_path / "p1_flair.hdr")
    assert "which side is left" in find_cases(tmp_path).cases[0].warnings


def test_named_segments_need_no_declared_scheme(put, tmp_path):
    put(tmp_path, {"p1/flair": "flair"})
    fields = segments(("Edema", 0, 1))
    write(tmp_path / "p1/drawn.seg.nrrd", put.arrays["oedema"], put.affine, **fields)
    (case,) = find_cases(tmp_path).cases
    assert np.array_equal(read_mask(case.label, case.scheme).voxels, put.arrays["oedema"])


@pytest.mark.parametrize(
    ("name", "content", "is_truth"),
    [
        ("sub-1/anat/mask", "seg", True),
        ("sub-1/anat/mask", "brain", False),
        ("sub-1/anat/seg", "t1", False),
        ("derivatives/fast/sub-1/anat/sub-1_dseg", "tissues", False),
        ("derivatives/drawn/sub-1/anat/sub-1_dseg", "seg", True),
        ("sub-1/anat/sub-1_GlistrBoost", "seg", True),
        ("sub-1/anat/sub-1_FLAIR_roi", "seg", True),
        ("sub-1/drawings/tumor", "seg", True),
        ("ROIs/sub-1", "seg", True),
        ("ROIs/sub-1", "brain", False),
        ("masks/sub-1_FLAIR", "seg", True),
        ("another_tool/sub-1", "seg", False),
    ],
)
def test_only_a_tumour_s_mask_becomes_the_truth(put, tmp_path, name, content, is_truth):
    found = find_cases(put(tmp_path, {"sub-1/anat/sub-1_FLAIR": "flair", name: content}))
    (case,) = found.cases
    assert (case.id, case.sequences, bool(case.label)) == ("sub-1", ("flair",), is_truth)
    assert (found.problems, len(found.passed_over)) == ([], int(not is_truth))


def test_a_small_brain_is_told_from_a_tumour_by_its_share_of_the_scan(put, tmp_path):
    for name, key in {"flair": "flair", "mask": "brain", "seg": "seg"}.items():
        write(tmp_path / f"p1/{name}.nii.gz", put.arrays[key], np.diag([2, 2, 2, 1]))
    found = find_cases(tmp_path)
    assert found.cases[0].label.name == "seg.nii.gz"
    assert "mask of the brain" in reasons(found)["mask"]


def test_an_unnamed_correction_wins_and_copies_are_no_rivals(put, tmp_path):
    stem = "TCGA-99-0006/TCGA-99-0006_1996.08.23"
    masks = {"GlistrBoost.nii": "oedema", "GlistrBoost_ManuallyCorrected.nii": "seg"}
    files = {"flair.nii": "flair", "flair.nii.gz": "flair"} | masks
    (case,) = find_cases(put(tmp_path, {f"{stem}_{n}": key for n, key in files.items()})).cases
    assert (case.patient, case.visit) == ("TCGA-99-0006", "1996.08.23")
    assert "Corrected" in case.label.name


def test_scans_on_the_mask_s_grid_are_preferred(put, tmp_path):
    put(tmp_path, {"p1/flair_reg": "flair", "p1/seg": "seg"})
    write(tmp_path / "p1/flair.nii.gz", put.arrays["flair"][:, :, :20], put.affine)
    assert find_cases(tmp_path).cases[0].images[0].name == "flair_reg.nii.gz"


def test_a_case_segmented_into_its_own_folder_is_still_found(put, tmp_path):
    own = {"p1/p1": "seg", "p1/probabilities/p1": "t1", "p1/scans/p1/p1_flair": "flair"}
    put(tmp_path, {"p1/flair": "flair", "p2/flair": "flair", "out/p2": "seg"} | own)
    for record in ("p1/.cases/p1.json", "out/.cases/p2.json"):
        (tmp_path / record).parent.mkdir()
        (tmp_path / record).touch()
    found = find_cases(tmp_path)
    assert [(c.id, len(c.images), c.label) for c in found.cases] == [
        ("p1", 1, None),
        ("p2", 1, None),
    ]
    assert (found.problems, [why for _, why in found.passed_over]) == (
        [],
        ["glioseg wrote it."] * 4,
    )
    assert [case.id for case in find_masks(tmp_path / "out").cases] == ["p2"]


def test_the_manifest_lists_every_file_and_warns_of_a_missing_flair(put, tmp_path, capsys):
    data = put(tmp_path / "data", {"p1/t1": "t1", "p1/adc": "t2", "p1/brain_mask": "brain"})
    for _ in range(2):
        assert main(["manifest", str(data), "-o", str(tmp_path / "m.json")]) == 0
    shown, stored = capsys.readouterr().out, json.loads((tmp_path / "m.json").read_text())
    assert "without FLAIR" in shown
    paths = [file["path"] for file in stored["passed_over"]]
    assert paths == ["data/p1/adc.nii.gz", "data/p1/brain_mask.nii.gz"]
    assert all(path in shown for path in paths)


def test_unnamed_phantoms_are_named_by_their_voxels_or_refused(phantoms, tmp_path):
    one, other = (scans_of(phantoms / f"phantom_00{n}") for n in range(2))
    links = {
        "p1/falir": one["flair"],
        "p1/t1": one["t1"],
        "p2/a": one["flair"],
        "p2/b": other["flair"],
    }
    for name, source in links.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.nii.gz").symlink_to(source)
    found = find_cases(tmp_path)
    assert [(case.id, case.sequences) for case in found.cases] == [("p1", ("t1", "flair"))]
    assert [(case, "{patient}" in finding) for case, finding in found.problems] == [("p2", True)]


def test_dicom_studies_get_their_visits_and_the_mask_beside_them(tmp_path):
    phantom = make_phantom(0, (40, 48, 32), spacing_mm=4)
    for visit in ("2020-01-05", "2021-03-04"):
        write_series(
            tmp_path / "anna" / visit / "DICOM",
            phantom["flair"],
            5,
            "AX FLAIR",
            StudyInstanceUID=f"1.2.{visit[:4]}",
        )
    nib.save(phantom["seg"], tmp_path / "anna/2021-03-04/seg.nii.gz")
    found = find_cases(tmp_path)
    described = [(case.patient, case.visit, bool(case.label)) for case in found.cases]
    assert described == [("anna", "2020-01-05", False), ("anna", "2021-03-04", True)]
    assert (found.problems, found.passed_over) == ([], [])


def test_scans_whose_names_say_nothing_are_named_by_their_voxels(real_data, tmp_path):
    source = sorted((real_data / "volumes").glob("*/"))[0]
    keys = ("flair", "t1", "t1ce", "t2")
    layouts = {
        "p1": ("falir", "t1", "Ax_BRAVO+C", "t2"),
        "p2": [f"series{number}" for number in range(5, 9)],
        "p3": ("3_flair", "9_t1_mprage", "4_t1_mprage", "5_t2"),
    }
    layouts |= {case: [f"{case}_000{n}" for n in range(4)] for case in ("GBM_7", "GBM_8")}
    for case, names in layouts.items():
        (folder := tmp_path / ("imagesTr" if "GBM" in case else case)).mkdir(exist_ok=True)
        for key, name in zip(keys, names, strict=True):
            (folder / f"{name}.nii.gz").symlink_to(next(source.glob(f"*_{key}.nii.gz")))
    found = find_cases(tmp_path)
    assert (len(found.cases), found.problems, found.passed_over) == (5, [], [])
    for case in found.cases:
        named = {key: p.name[:-7] for key, p in zip(case.sequences, case.images, strict=True)}
        assert named == dict(zip(keys, layouts[case.id], strict=True))
        assert "By its voxels" in case.notes
