import io
import shutil
import tempfile

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom.uid import RLELossless, generate_uid

import glioseg
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.dicom.claims import claim_of
from glioseg.pipeline.dicom.convert import read_series, with_converted_series
from glioseg.pipeline.dicom.headers import study_moment
from glioseg.pipeline.dicom.seg import encode_seg
from glioseg.pipeline.phantoms import make_phantom
from glioseg.transforms.core.geometry import Volume
from tests.dicom_files import PATIENT, dataset, write_enhanced, write_series
from tests.helpers import SEQUENCES, in_ras, voxels

ORDER = ("flair", "t1", "t1ce", "t2")


@pytest.fixture(scope="module")
def phantom():
    """A few slices through the tumour: files are slow to write."""
    return {name: image.slicer[:, :, 24:40] for name, image in make_phantom(0).items()}


def volume(image):
    return Volume(voxels(image), image.affine)


def holds(files, image):
    scan, expected = read_series(files), volume(image)
    same = np.array_equal(scan.on(expected.grid), expected.voxels)
    return scan.grid.same_voxels(expected.grid) and same


def read_seg(content, grid):
    seg = hd.seg.segread(io.BytesIO(content))
    stored = seg.get_volume(combine_segments=True)
    return seg, Volume(stored.array, np.diag([-1, -1, 1, 1]) @ stored.affine).on(grid, order=0)


def seg_of(files, scan):
    """Write a lopsided mask as a SEG, and check that it reads back the same."""
    depths = np.zeros(scan.grid.shape, np.uint8)
    depths[10:30, 20:50, 3:8], depths[12:20, 22:30, 4:6] = 1, 3
    seg, back = read_seg(encode_seg(Volume(depths, scan.affine), files), scan.grid)
    assert np.array_equal(back, depths)
    return seg


def folders_of(case):
    return {name: path.parent.name for name, path in zip(case.sequences, case.images, strict=True)}


def write_study(folder, phantom, descriptions, **fields):
    for number, (name, description) in enumerate(zip(ORDER, descriptions, strict=True), 5):
        write_series(folder / name, phantom[name], number, description, **fields)


def test_dicom_gives_its_nifti_twin_s_mask_and_a_seg_of_it(volume_run, tmp_path, capsys, recwarn):
    phantom, folder, out = make_phantom(0), tmp_path / "visit", tmp_path / "out"
    (flair, *_) = write_series(folder, phantom["flair"], 5, "AX FLAIR Zzyzx")
    write_series(folder / "b", phantom["t1"], 6, "t1_mprage")
    write_series(folder / "c", phantom["t1ce"], 7, "t1_mprage", ContrastBolusAgent="Gadovist")
    write_series(folder / "d", phantom["t2"], 8, "tse_tra", RepetitionTime=4000, EchoTime=100)
    write_series(folder / "e", phantom["t2"].slicer[:, :, 30:33], 1, "T2 localizer")
    assert main(["segment", str(folder), "-o", str(out), "--model", str(volume_run)]) == 0
    twin = glioseg.segment(**{name: phantom[name] for name in SEQUENCES}, model=volume_run).mask
    assert np.array_equal(in_ras(out / "visit.nii.gz"), in_ras(twin))

    seg, depths = read_seg((out / "visit.seg.dcm").read_bytes(), volume(twin).grid)
    assert depths.any()
    assert np.array_equal(np.uint8([0, 2, 1, 4])[depths], voxels(twin))
    source = seg.ReferencedSeriesSequence[0].SeriesInstanceUID
    assert source == pydicom.dcmread(flair).SeriesInstanceUID

    texts = [p.read_text() for p in out.rglob("*") if p.suffix in (".csv", ".json", ".html")]
    everything = " ".join([*capsys.readouterr(), *texts, *(str(w.message) for w in recwarn)])
    assert "T1ce is series 7" in (out / "report.html").read_text()
    assert "series 1 (T2 localizer)" in (out / "run.json").read_text()
    assert not any(secret in everything for secret in PATIENT.values())


def test_the_mask_is_written_where_no_seg_can_be(phantom, volume_run, tmp_path, monkeypatch):
    write_series(tmp_path / "p", phantom["flair"], 5, "FLAIR")
    monkeypatch.setattr(hd.seg.Segmentation, "__init__", lambda *_, **__: 1 / 0)
    glioseg.segment_cases(tmp_path / "p", tmp_path / "out", model=volume_run, report=False)
    assert voxels(tmp_path / "out/p.nii.gz").shape == phantom["flair"].shape
    assert "No DICOM SEG was written" in (tmp_path / "out/volumes.csv").read_text()


def test_reading_a_series_writes_nothing(phantom, tmp_path, monkeypatch):
    files = write_series(tmp_path / "p", phantom["flair"], 5, "FLAIR")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no such folder"))
    item = with_converted_series({"sequences": ["flair"], "dicom": [files]})
    assert np.array_equal(in_ras(item["image"][0]), in_ras(phantom["flair"]))
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(files)


@pytest.mark.parametrize(
    "fields",
    [
        {"FrameOfReferenceUID": None, "PatientBirthDate": None, "PatientName": None},
        {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "anon"},
        {"SliceThickness": None, "InstanceNumber": None},
        {"SeriesInstanceUID": None, "StudyInstanceUID": None, "PatientID": None},
    ],
)
def test_anonymised_headers_give_the_scan_and_a_seg(phantom, tmp_path, fields):
    write_series(tmp_path / "p", phantom["flair"], 5, "FLAIR", **fields)
    (case,) = glioseg.find_cases(tmp_path).cases
    assert holds(case.dicom[0], phantom["flair"])
    seg = seg_of(case.dicom[0], volume(phantom["flair"]))
    assert (seg.PatientSex or "", seg.StudyDate or "") == ("", "")


def edit(files, change):
    for index, path in enumerate(files):
        file = pydicom.dcmread(path)
        change(file, index)
        file.save_as(path)


def test_copies_a_reference_image_and_rounding_do_not_disturb_a_series(phantom, tmp_path):
    uid = {"SeriesInstanceUID": generate_uid()}
    files = write_series(tmp_path, phantom["flair"], 5, "FLAIR", **uid)
    edit(files, lambda f, n: setattr(f, "ImageOrientationPatient", [1, n % 2 * 6e-8, 0, 0, 1, 0]))
    files += [shutil.copy(path, f"{path} copy") for path in files[:5]]
    sagittal = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}
    files[:0] = write_series(tmp_path, phantom["t1"].slicer[:, :, :1], 5, "FLAIR", **uid | sagittal)
    assert holds(files, phantom["flair"])
    seg_of(files, volume(phantom["flair"]))


def test_a_series_with_a_uid_for_each_file_is_put_together(phantom, tmp_path):
    files = write_series(tmp_path / "p", phantom["flair"], 5, "FLAIR")
    edit(files, lambda file, _: setattr(file, "SeriesInstanceUID", generate_uid()))
    assert holds(glioseg.find_cases(tmp_path).cases[0].dicom[0], phantom["flair"])


@pytest.mark.parametrize("compressed", [False, True])
def test_pixels_are_decoded_and_rescaled(phantom, tmp_path, compressed):
    files = write_series(tmp_path, phantom["t2"], 5, "T2", RescaleSlope=2, RescaleIntercept=0)
    if compressed:
        edit(files, lambda file, _: file.compress(RLELossless))
    assert holds(files, nib.Nifti1Image(voxels(phantom["t2"]) * 2, phantom["t2"].affine))


def test_a_dual_echo_series_gives_its_t2(phantom, tmp_path):
    fields = {"SeriesInstanceUID": generate_uid(), "RepetitionTime": 5000}
    for name, echo_ms in (("t1", 12), ("t2", 96)):
        write_series(tmp_path / "p", phantom[name], 5, "AX PD", EchoTime=echo_ms, **fields)
    (case,) = glioseg.find_cases(tmp_path).cases
    assert case.sequences == ("t2",)
    assert holds(case.dicom[0], phantom["t2"])


def test_enhanced_files_are_read_by_their_functional_groups(phantom, tmp_path):
    def timing(repetition_ms):
        return {"MRTimingAndRelatedParametersSequence": {"RepetitionTime": repetition_ms}}

    inverted = timing(9000) | {"MRModifierSequence": {"InversionTimes": 2500.0}}
    agent = timing(500) | {"ContrastBolusUsageSequence": {"ContrastBolusAgentAdministered": "YES"}}
    write_enhanced(tmp_path / "p/flair", {90: phantom["flair"]}, 5, "", **inverted)
    write_enhanced(tmp_path / "p/t1ce", {9: phantom["t1ce"]}, 6, "", **agent)
    echoes = {12: phantom["t1"], 96: phantom["t2"]}
    files = write_enhanced(tmp_path / "p/t2", echoes, 7, "", **timing(4000))
    (case,) = glioseg.find_cases(tmp_path).cases
    assert folders_of(case) == {name: name for name in ("flair", "t1ce", "t2")}
    assert "voxels" not in case.notes
    assert holds(files, phantom["t2"])
    groups = seg_of(files, volume(phantom["t2"])).PerFrameFunctionalGroupsSequence
    sources = [group.DerivationImageSequence[0].SourceImageSequence[0] for group in groups]
    # The file runs from slice 15 down, with each slice's T2 second; the mask is in slices 3 to 7.
    assert {source.ReferencedFrameNumber for source in sources} == {18, 20, 22, 24, 26}


def test_missing_slices_are_refused_in_between_and_warned_of_at_the_ends(phantom, tmp_path):
    def warnings(files):
        return with_converted_series({"sequences": ["t2"], "dicom": [files]})["warnings"]

    files = write_series(tmp_path / "a", phantom["t2"], 5, "T2")
    counted = write_series(tmp_path / "b", phantom["t2"], 6, "T2", ImagesInAcquisition=16)
    assert warnings(files) == warnings(counted) == ""
    assert "T2 series lacks 2 slices" in warnings(files[2:])
    assert "T2 series lacks 3 slices" in warnings(counted[:-3])
    with pytest.raises(InputError, match=r"T2 .* slices are missing"):
        warnings(files[:7] + files[8:])
    files[3].write_bytes(files[3].read_bytes()[:-500])
    with pytest.raises(InputError, match=f"{files[3].name} is truncated"):
        warnings(files)


def test_a_series_of_several_volumes_is_refused(phantom, tmp_path):
    files = [f for name in ("t1", "t1ce") for f in write_series(tmp_path, phantom[name], 5, "T1")]
    with pytest.raises(InputError, match="several volumes"):
        read_series(files)


@pytest.mark.parametrize(
    "descriptions",
    [
        ("Ax T2 FLAIR", "AX T1 W/O CONTRAST", "Ax FSPGR BRAVO +C", "Ax T2 PROPELLER"),
        ("t2_spc_da-fl_sag_p2_iso", "t1_se_tra ohne KM", "Gd t1_mprage", "t2_tse_tra"),
        ("FLAIR", "T1w", "T1wCE", "T2w"),
        ("FLAIR", "t1_mprage", "t1_mprage", "T2"),
        (None,) * 4,
    ],
)
def test_each_series_takes_its_place_though_all_name_the_agent(phantom, tmp_path, descriptions):
    write_study(tmp_path / "p", phantom, descriptions, ContrastBolusAgent="Gadovist")
    (case,) = glioseg.find_cases(tmp_path).cases
    assert folders_of(case) == {name: name for name in ORDER}
    assert ("by its voxels" in case.notes) == (descriptions[1] in ("T1w", "t1_mprage", None))


BOTH = ("t1", "flair")


@pytest.mark.parametrize("uid", [generate_uid, lambda: None])
@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("p1/flair|p1/t1", {"p1": ("p1", BOTH)}),
        ("anna|anna", {"anna": ("anna", BOTH)}),
        ("anna/005|anna/006", {"anna": ("anna", BOTH)}),
        ("anna/SE1/dicom|anna/SE2/dicom", {"anna": ("anna", BOTH)}),
        ("anna/5.000000-AX FLAIR-678|anna/6.000000-AX T1-91", {"anna": ("anna", BOTH)}),
        ("p1_flair|p1_t1|p2_flair|p2_t1", {"p1": ("p1", BOTH), "p2": ("p2", BOTH)}),
        ("flair/p1|t1/p1|flair/p2|t1/p2", {"p1": ("p1", BOTH), "p2": ("p2", BOTH)}),
        ("anna|ben", {"anna": ("anna", ("flair",)), "ben": ("ben", ("t1",))}),
        ("p1/pre|p1/post", {"p1_pre": ("p1", ("flair",)), "p1_post": ("p1", ("t1",))}),
        ("anna/5-FLAIR", {"anna_5-FLAIR": ("anna", ("flair",))}),
    ],
)
def test_folders_join_series_that_share_no_study_uid(phantom, tmp_path, folders, expected, uid):
    for n, folder in enumerate(folders.split("|")):
        name = ("flair", "t1")[n % 2]
        image = phantom[name].slicer[:8, :8, :10]
        write_series(tmp_path / folder, image, 5 + n % 2, name, StudyInstanceUID=uid())
    found = glioseg.find_cases(tmp_path)
    assert {case.id: (case.patient, case.sequences) for case in found.cases} == expected
    assert found.problems == []


@pytest.mark.parametrize(
    "fields", [{"PatientID": "other"}, {"StudyDate": "20200105", "StudyInstanceUID": "1.2.9"}]
)
def test_another_patient_or_day_is_never_joined(phantom, tmp_path, fields):
    write_series(tmp_path / "p/flair", phantom["flair"], 5, "FLAIR")
    write_series(tmp_path / "p/t1", phantom["t1"], 6, "T1", **fields)
    assert [case.id for case in glioseg.find_cases(tmp_path).cases] == ["p_flair", "p_t1"]


def test_only_a_case_s_own_dicom_files_give_way_to_its_converted_scans(phantom, tmp_path):
    nib.save(phantom["flair"], tmp_path / "p1_flair.nii.gz")
    for folder in ("p1", "p2"):
        write_series(tmp_path / folder, phantom["flair"], 5, "FLAIR")
    found = glioseg.find_cases(tmp_path)
    assert {case.id: bool(case.dicom) for case in found.cases} == {"p1": False, "p2": True}
    assert [path for path, _ in found.passed_over] == [str(tmp_path / "p1")]


OTHERS = ("t2_fl2d_tra_hemo", "Ax T2 GRE", "t2_swi3d_tra_p2", "TOF_3D_multi-slab")
SHORT = {"RepetitionTime": 500, "EchoTime": 5}


@pytest.mark.parametrize(
    ("description", "tags", "expected"),
    [
        *((name, {}, "flair") for name in ("t2_tirm_tra", "t2_tirm_tra_dark-fl")),
        *((name, SHORT, "t1ce") for name in ("POST AX T1", "Ax T1 FLAIR +C")),
        *((name, {"ContrastBolusAgent": "Gd"}, "t1") for name in ("T1 AX C-", "AX T1 PREGAD")),
        *((name, SHORT, "") for name in (*OTHERS, "gre_field_mapping")),
        ("Ax T2", {"RepetitionTime": 9000, "EchoTime": 120, "InversionTime": 2200}, "flair"),
        ("Ax FLAIR", {"RepetitionTime": 2000, "EchoTime": 20, "InversionTime": 800}, "t1"),
        ("Ax T2", {"ScanningSequence": "GR", "RepetitionTime": 600, "EchoTime": 20}, ""),
        ("", {"ScanningSequence": ["EP", "SE"], "RepetitionTime": 4000, "EchoTime": 90}, ""),
        ("t2_trufi", SHORT, ""),
        ("", SHORT, "t1 t1ce"),
    ],
)
def test_what_a_series_claims_to_be(description, tags, expected):
    assert claim_of(description, [dataset(**tags)]).sequences == tuple(expected.split())


def test_equal_candidates_are_listed_with_the_option_that_picks_one(phantom, tmp_path):
    write_series(tmp_path / "a", phantom["flair"], 5, "FLAIR")
    write_series(tmp_path / "b", phantom["flair"], 6, "FLAIR MPR", ImageType=["DERIVED", "PRIMARY"])
    write_series(tmp_path / "c", phantom["t1"], 7, "T1")
    found = glioseg.find_cases(tmp_path)
    assert folders_of(found.cases[0]) == {"flair": "a", "t1": "c"}
    assert ["series 6" in reason for _, reason in found.passed_over] == [True]
    write_series(tmp_path / "d", phantom["flair"], 9, "FLAIR repeat")
    with pytest.raises(InputError, match=r"series 5 .* or series 9 .*--series flair=NUMBER"):
        glioseg.find_cases(tmp_path)
    (case,) = glioseg.find_cases(tmp_path, series="flair=9,t1=none").cases
    assert folders_of(case) == {"flair": "d"}


@pytest.mark.parametrize("vendor", ["ge_phantom_t1", "siemens_enhanced_t1"])
def test_vendors_series_give_a_mask_and_a_seg(real_data, vendor, tmp_path):
    glioseg.segment_cases(real_data / "dicom" / vendor, tmp_path, report=False)
    mask = volume(nib.load(tmp_path / f"{vendor}.nii.gz"))
    seg_of(sorted((real_data / "dicom" / vendor).iterdir()), mask)
    assert hd.seg.segread(tmp_path / f"{vendor}.seg.dcm").number_of_segments == 3


def test_studies_sort_by_their_date_where_they_have_one(phantom, tmp_path):
    def moment(**fields):
        one = phantom["t1"].slicer[:, :, :1]
        return study_moment(write_series(tmp_path, one, 5, "T1", **fields)[0])

    assert moment(StudyDate="20200105", StudyTime="2300") < moment(StudyDate="20210105")
    assert moment(StudyTime="2300") == moment(StudyDate="00000000") == ""
