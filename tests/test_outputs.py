"""A folder of masks: corrections, notes and saved files outlive every later run."""

import csv
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import glioseg
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.inference import mask_folder
from glioseg.pipeline.measuring.annotations import rewrite_table
from glioseg.pipeline.measuring.masks import FoundMasks
from glioseg.pipeline.measuring.stamps import is_model_output
from glioseg.pipeline.phantoms import make_phantom
from glioseg.transforms.core.geometry import Volume
from tests.dicom_files import write_series
from tests.helpers import ROOT, dice, read, reoriented, save, scans_of, voxels
from tests.test_measuring import motion, table

A, B = CASES = ("phantom_000", "phantom_001")
OTHER_SETTINGS = "--set=planes=axial"


def segment(data, out, *flags):
    return main(["segment", str(data), "-o", str(out), *map(str, flags)])


def rows(out):
    return {row["case"]: row for row in table(out / "volumes.csv")}


def stamps(out):
    return {case: (out / f"{case}.nii.gz").stat().st_mtime_ns for case in CASES}


@pytest.fixture(scope="module")
def scans(phantoms, tmp_path_factory):
    ignored = shutil.ignore_patterns("phantom_00[2-9]")
    return shutil.copytree(phantoms, tmp_path_factory.mktemp("two") / "scans", ignore=ignored)


@pytest.fixture(scope="module")
def first_run(scans):
    assert segment(scans, scans.parent / "out", "--probabilities", "--save-scans") == 0
    return scans.parent / "out"


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "out")


def correct(out, case, name=None):
    """Draw 1 mL of enhancing tumour in place of the model's, and save it cropped, as ITK does."""
    image = sitk.ReadImage(out / f"{case}.nii.gz") * 0
    image[30:40, 40:50, 20:30] = 4
    path = out / (name or f"{case}.nii.gz")
    sitk.WriteImage(image[25:45, 40:50, 18:30], path)
    return path


def test_segment_and_measure_give_the_same_tables(first_run, scans, tmp_path):
    tables = glioseg.measure(first_run, output_dir=tmp_path / "recorded")
    for name in ("volumes.csv", "lesions.csv", "changes.csv"):
        assert (tmp_path / "recorded" / name).read_text() == (first_run / name).read_text()
    for case in CASES:
        shutil.copy(first_run / f"{case}.nii.gz", tmp_path)
    afresh = glioseg.measure(tmp_path, scans)
    assert afresh.lesions.equals(tables.lesions)
    assert len(afresh.lesions) >= 2
    columns = ["case", "wt_ml", "brain_ml", "side", "tumour_slices", "edited"]
    assert afresh.volumes[columns].equals(tables.volumes[columns])


@pytest.mark.parametrize("name", [None, f"{A}.nii.seg.nrrd", f"{A}_corrected.nii.gz"])
def test_a_correction_is_kept_measured_marked_and_scored(name, out, scans):
    path = correct(out, A, name)
    content, viewer = path.read_bytes(), (out / f"cases/{A}.html").read_bytes()
    tables = glioseg.segment_cases(scans, out, planes="axial", save_scans=True)
    assert path.read_bytes() == content
    assert tables.volumes["edited"].tolist() == [True, False]
    row = rows(out)[A]
    assert [row[key] for key in ("wt_ml", "tumour_slices", "doubt")] == ["1.0", "20 to 29", ""]
    assert (out / f"cases/{A}.html").read_bytes() != viewer
    assert voxels(out / f"scans/{A}/{A}_seg.nii.gz").sum() == 4000
    scores = glioseg.evaluate(out, scans).scores.set_index(["case", "region"])
    assert scores.loc[(A, "WT"), "predicted_ml"] == pytest.approx(1)
    masks = FoundMasks(out, CASES)
    assert [(masks.get(case).path, masks.get(case).edited) for case in CASES] == [
        (path, True),
        (out / f"{B}.nii.gz", False),
    ]


def test_a_correction_stays_in_the_table_when_other_cases_are_run(out, scans):
    correct(out, A)
    assert segment(scans / B, out) == 0
    assert (rows(out)[A]["wt_ml"], rows(out)[A]["edited"]) == ("1.0", "True")
    assert not (out / f"cases/{A}.html").exists()  # it showed the model's contours


def test_a_mask_that_was_only_saved_again_or_copied_is_still_the_model_s(out, tmp_path):
    path = out / f"{A}.nii.gz"
    copy = shutil.copy(path, tmp_path / "truth.nii.gz")
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(path, sitk.sitkInt16), "RAS"), path)
    assert FoundMasks(out, CASES).get(A).edited is False
    assert is_model_output(copy)
    image = nib.load(copy)
    nib.save(nib.Nifti1Image(np.minimum(voxels(image), 2), image.affine, image.header), copy)
    assert not is_model_output(copy)


@pytest.mark.parametrize("name", ["seg", "seg_manual"])
def test_the_truth_beside_a_mask_is_no_correction_of_it(name, scans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(scans / A, tmp_path / A)
    (folder / f"{A}_seg.nii.gz").rename(folder / f"{A}_{name}.nii.gz")
    for _ in range(2):
        assert segment(A, A, "--no-report") == 0
        assert "named for no case" not in (folder / "run.json").read_text()
        assert FoundMasks(folder, [A]).get(A).path == folder / f"{A}.nii.gz"
        (folder / f"{A}.nii.gz").unlink()


@pytest.mark.parametrize("output", [A, f"{A}/out"])
def test_an_output_inside_the_case_s_folder_is_not_passed_over(output, scans, tmp_path, capsys):
    folder, out = shutil.copytree(scans / A, tmp_path / A), tmp_path / output
    assert segment(folder, out, "--no-report", "--probabilities") == 0
    correct(out, A, f"{A}_corrected.nii.gz")
    assert segment(folder, out, "--no-report") == 0
    assert "passed over" not in capsys.readouterr().err
    assert (read(out / "run.json")["passed_over"], rows(out)[A]["edited"]) == ([], "True")


def test_an_unreadable_or_twofold_correction_fails_its_case_and_stays(out, scans, capsys):
    (out / f"{A}.nii.gz").write_bytes(b"half saved")
    correct(out, B, f"{B}.nrrd"), correct(out, B, f"{B}_edited.nrrd")
    assert segment(scans, out) == 1
    assert "could be its mask" in capsys.readouterr().err
    assert [failure["case"] for failure in read(out / "run.json")["failures"]] == [A, B]
    assert (out / f"{A}.nii.gz").read_bytes() == b"half saved"


def test_saved_probabilities_and_scans_outlive_a_run_that_does_not_ask_for_them(out, scans):
    saved = {p: p.read_bytes() for p in [*out.glob("probabilities/*"), *out.glob("scans/*/*")]}
    before = stamps(out)
    assert segment(scans, out) == 0
    assert (stamps(out), rows(out)[A]["warnings"].count("earlier run")) == (before, 0)
    assert segment(scans, out, OTHER_SETTINGS) == 0
    assert all(path.read_bytes() == content for path, content in saved.items())
    assert "earlier run" in rows(out)[A]["warnings"]
    edited = save(out / f"scans/{A}/{A}_seg.nii.gz", np.ones((2, 2, 2), np.uint8))
    assert segment(scans, out, OTHER_SETTINGS, "--probabilities", "--save-scans") == 0
    assert (out / f"probabilities/{A}.nii.gz").read_bytes() not in saved.values()
    assert voxels(edited).shape == (2, 2, 2)
    assert ["left alone" in rows(out)[case]["warnings"] for case in CASES] == [True, False]


def test_a_run_that_dies_between_two_files_is_finished_by_the_next(out, scans, monkeypatch):
    def write_all_but_masks(path, content):
        if path.parent == out:
            raise OSError(28, "No space left on device")
        path.write_bytes(content)

    before = stamps(out)
    with monkeypatch.context() as patch:
        patch.setattr(mask_folder, "write_bytes", write_all_but_masks)
        assert segment(scans, out, OTHER_SETTINGS) == 1
    assert segment(scans, out, OTHER_SETTINGS) == 0
    assert not set(stamps(out).items()) & set(before.items())
    assert [row["edited"] for row in rows(out).values()] == ["False", "False"]


def test_an_edited_seg_stays_and_a_failed_one_costs_no_mask(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise InputError("its headers are incomplete.")

    write_series(tmp_path / "p", make_phantom(0)["flair"], 5, "AX FLAIR")
    arguments = (tmp_path / "p", tmp_path / "out", "--no-report")
    with monkeypatch.context() as patch:
        patch.setattr("glioseg.pipeline.dicom.seg.encode_seg", refuse)
        assert segment(*arguments) == 0
    assert "No DICOM SEG" in rows(tmp_path / "out")["p"]["warnings"]
    assert segment(*arguments, OTHER_SETTINGS) == 0
    seg = tmp_path / "out/p.seg.dcm"
    seg.write_bytes(edited := seg.read_bytes() + b"\0\0")
    assert segment(*arguments) == 0
    assert seg.read_bytes() == edited
    assert "p.seg.dcm" in rows(tmp_path / "out")["p"]["warnings"]


@pytest.mark.parametrize(
    "moments",  # the earlier visit comes first
    [
        {"ST000001": "20200105 1400", "ST000000": "20210105 0900"},
        {"b": "20200105 0900", "a": "20200105 1400"},
        {"1": "19000101 1400", "2": "19000101 0900"},
        {"pre": "20210105 0900", "post": "20200105 0900"},
    ],
    ids="-".join,
)
def test_dicom_visits_go_by_their_dates_unless_their_names_tell_more(moments, tmp_path):
    flair = make_phantom(0)["flair"]
    for number, (name, moment) in enumerate(moments.items()):
        date, time = moment.split()
        fields = {"StudyDate": date, "StudyTime": time, "StudyInstanceUID": f"1.2.3.{7 + number}"}
        write_series(tmp_path / "scans/p1" / name, flair, 5, "AX FLAIR", **fields)
    tables = glioseg.segment_cases(tmp_path / "scans", tmp_path / "out", report=False)
    (change,) = tables.rows["changes"]
    assert [change["previous_case"], change["case"]] == [f"p1_{name}" for name in moments]
    assert change["new_lesions"] == 0


def test_notes_in_a_table_that_a_spreadsheet_saved_are_carried_over(out, scans):
    header, *lines = csv.reader((out / "volumes.csv").read_text().splitlines())
    lines = [[cell.replace(".", ",") for cell in line] for line in lines]
    with (out / "volumes.csv").open("w", encoding="utf-8-sig", newline="") as file:
        saved = [["Reader", *header], ["Zoë; twice", *lines[1]], ["", *lines[0], "stray"]]
        csv.writer(file, delimiter=";").writerows(saved)
    content = (out / "volumes.csv").read_bytes()
    for flags in ([], [OTHER_SETTINGS]):
        assert segment(scans, out, *flags) == 0
        assert [row["Reader"] for row in rows(out).values()] == ["", "Zoë; twice"]
        assert "stray" in rows(out)[A].values()
    assert [path.read_bytes() for path in out.glob("earlier_tables/*")] == [content]


def test_a_note_follows_its_lesion_or_else_is_kept_in_a_copy(tmp_path):
    path, columns = tmp_path / "lesions.csv", ["case", "lesion", *(f"centre_{a}_mm" for a in "xyz")]
    path.write_text(f"{','.join(columns)},note\n7,1,10,0,0,-3\n7,2,-40,0,0,second\n")
    new = [dict(zip(columns, ("007", *row), strict=True)) for row in ((1, -41, 0, 0), (2, 9, 0, 0))]
    sha256 = rewrite_table(path, new, columns, None)
    assert [row["note"] for row in table(path)] == ["second", "-3.0"]
    rewrite_table(path, new[1:], columns, sha256)
    assert "second" in (tmp_path / "earlier_tables/lesions_2.csv").read_text()
    path.write_bytes("case,note\n007,Zoë\n".encode("cp1252"))
    rewrite_table(path, new, columns, sha256)
    assert "Zoë" in (tmp_path / "earlier_tables/lesions_3.csv").read_text("cp1252")


@pytest.mark.parametrize("damage", [b"", b'{"case": "phantom_000", "ite', b"[1]", b"{}"])
def test_a_damaged_record_costs_nothing(damage, out, scans):
    content = correct(out, B).read_bytes()
    (out / f".cases/._{A}.json").write_bytes(b"\0\5\26\7\xff")
    for case in (*CASES, "gone"):
        (out / f".cases/{case}.json").write_bytes(damage)
    assert segment(scans, out, "--no-report") == 0
    assert [row["edited"] for row in rows(out).values()] == ["False", "True"]
    assert (out / f"{B}.nii.gz").read_bytes() == content
    assert [each["path"] for each in read(out / "run.json")["passed_over"]] == [
        str(out / ".cases/gone.json")
    ]


def test_the_output_folder_is_no_setting(tmp_path, capsys):
    with pytest.raises(SystemExit):
        segment(tmp_path, tmp_path / "out", "--set", "output_dir=other")
    assert "give output_dir as -o" in capsys.readouterr().err


def test_files_passed_over_are_listed_in_run_json(scans, tmp_path):
    folder = shutil.copytree(scans / A, tmp_path / A)
    extra = save(folder / f"{A}_adc.nii.gz", np.ones((4, 4, 4), np.float32))
    stray = save(tmp_path / "out/Segmentation_1.nii.gz", np.ones((4, 4, 4), np.uint8))
    assert segment(folder, tmp_path / "out", "--no-report") == 0
    listed = [each["path"] for each in read(tmp_path / "out/run.json")["passed_over"]]
    assert listed == [str(extra), str(stray)]


@pytest.fixture
def old(scans, tmp_path):
    """What release 0.1.0 wrote for the two phantoms, as if it had read them from `scans`."""
    shutil.unpack_archive(ROOT / "tests/stored/masks_0.1.0.zip", tmp_path / "old")
    for record in tmp_path.glob("old/.cases/*"):
        record.write_text(record.read_text().replace("/scans", scans.as_posix()))
    return tmp_path / "old"


def test_a_folder_of_release_0_1_0_is_measured_and_added_to(old, phantoms):
    before, earlier = stamps(old), rows(old)
    assert glioseg.measure(old).volumes["wt_ml"].tolist()[0] == float(earlier[A]["wt_ml"])
    assert segment(phantoms / "phantom_002", old) == 0
    now = rows(old)
    assert (stamps(old), list(now)) == (before, [A, B, "phantom_002"])
    for column in earlier[A].keys() - {"warnings"}:
        assert now[A][column] == earlier[A][column]
    assert "glioseg 0.1.0" in now[A]["warnings"]


def test_a_folder_of_release_0_1_0_is_redone_around_its_user_s_work(old, scans):
    correct(old, A)
    before, probabilities = stamps(old), (old / f"probabilities/{B}.nii.gz").read_bytes()
    assert segment(scans, old) == 0
    assert [stamps(old)[case] == before[case] for case in CASES] == [True, False]
    assert [row["edited"] for row in rows(old).values()] == ["True", "False"]
    assert (old / f"probabilities/{B}.nii.gz").read_bytes() == probabilities
    assert segment(scans, old, "--probabilities") == 0
    assert (old / f"probabilities/{B}.nii.gz").read_bytes() != probabilities


def test_the_viewers_label_tables_name_the_mask_s_values(first_run):
    itksnap = (first_run / "itksnap_labels_brats2020.txt").read_text().splitlines()
    slicer = (first_run / "slicer_labels_brats2020.ctbl").read_text().splitlines()
    expected = {"1": "necrosis", "2": "oedema", "4": "enhancing"}
    assert {n: name.strip('"') for n, *_, name in map(str.split, itksnap[3:])} == expected
    assert {n: name for n, name, _, _, _, _ in map(str.split, slicer[3:])} == expected


def test_saved_scans_are_a_data_set_of_their_own(first_run, scans):
    saved = glioseg.find_cases(first_run / "scans", "brats2020").cases[0]
    assert (saved.id, len(saved.images), is_model_output(saved.label)) == (A, 4, True)
    assert np.array_equal(voxels(saved.label), voxels(first_run / f"{A}.nii.gz"))
    flair = voxels(scans_of(scans / A)["flair"])
    assert np.array_equal(voxels(first_run / f"scans/{A}/{A}_flair.nii.gz"), flair)
    assert np.array_equal(voxels(first_run / f"scans/{A}/{A}_brainmask.nii.gz"), flair != 0)


def test_itk_s_transforms_take_each_raw_scan_to_the_template(tmp_path):
    phantom = make_phantom(3, (100, 110, 80), 1.8)
    away, further = motion((12, -30, 8), (150, -90, 40)), motion((0, 3, -4), (3, -5, 2))
    for name, moved in (("flair", away), ("t1", further @ away)):
        save(tmp_path / f"p/{name}.nii", voxels(phantom[name]), moved @ phantom[name].affine)
    template = reoriented(phantom["t1"], "RAS")
    nib.save(template, tmp_path / "template.nii")
    flags = ("--template", tmp_path / "template.nii", "--no-report")
    assert segment(tmp_path / "p", tmp_path / "out", *flags) == 0
    folder = tmp_path / "out/scans/p"
    for name in ("flair", "t1"):
        saved, true = folder / f"p_{name}.nii.gz", voxels(reoriented(phantom[name], "RAS"))
        assert np.allclose(nib.load(saved).affine, template.affine)
        raw, transform = sitk.ReadImage(tmp_path / f"p/{name}.nii"), folder / f"p_{name}.tfm"
        by_itk = sitk.Resample(raw, sitk.ReadImage(saved), sitk.ReadTransform(transform))
        for found in (voxels(saved), sitk.GetArrayFromImage(by_itk).T):
            assert np.corrcoef(found[true > 0], true[true > 0])[0, 1] > 0.9
    mask = nib.load(tmp_path / "out/p.nii.gz")
    home = Volume(voxels(mask), np.linalg.solve(away, mask.affine))
    tumour = Volume(voxels(folder / "p_seg.nii.gz"), template.affine)
    assert dice(tumour.voxels > 0, home.on(tumour.grid, order=0) > 0) > 0.9
