import io

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy import ndimage

import glioseg
from benchmarks.scanner_like import motion_error_mm, random_motion, scanner_like
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.phantoms import make_phantom
from glioseg.transforms import whole_volume_preprocessing
from glioseg.transforms.core import extras
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.scans import read_scans
from glioseg.transforms.scanner import PrepareScans
from glioseg.transforms.scanner.background import without_noise
from glioseg.transforms.scanner.skull import skull_verdict
from tests.helpers import SEQUENCES, dice, in_ras, scans_of, voxels

SHAPE, SPACING_MM = (80, 80, 56), 3.0  # a brain of a real one's size


@pytest.fixture(scope="module")
def brain():
    return make_phantom(0, SHAPE, SPACING_MM)["flair"]


def with_skull(image, where=...):
    distance_mm = ndimage.distance_transform_edt(voxels(image) == 0) * SPACING_MM
    scalp = np.zeros(image.shape, np.int16)
    scalp[where] = 600 * ((distance_mm > 6) & (distance_mm < 13))[where]
    return nib.Nifti1Image(voxels(image) + scalp, image.affine)


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 8, (2, *image.shape))
    return nib.Nifti1Image(np.hypot(voxels(image) + noise[0], noise[1]), image.affine)


def z_scored(image, whole=False):
    values = image.get_fdata()
    inside = (values != 0) | whole
    return nib.Nifti1Image(
        (values - values[inside].mean()) / values[inside].std() * inside, image.affine
    )


def verdict(image):
    return skull_verdict(without_noise(read_scans([image], ["flair"], ["flair"]).reference))


CHANGES = [lambda image: image, noisy, z_scored, lambda image: z_scored(noisy(image), whole=True)]


@pytest.mark.parametrize("change", CHANGES)
def test_the_skull_is_seen_however_the_scan_is_scaled(brain, change):
    assert [verdict(change(image)) for image in (brain, with_skull(brain))] == ["stripped", "on"]


@pytest.mark.parametrize("change", CHANGES)
def test_real_skulls_are_seen_too(real_data, change):
    for name, expected in (("hospital", "on"), ("volumes", "stripped")):
        case = glioseg.find_cases(real_data / name).cases[0]
        assert {verdict(change(nib.load(path))) for path in case.images} == {expected}


def test_an_unsure_scan_is_refused_until_the_user_says(brain):
    item = {"flair": with_skull(brain, np.s_[:, :52])}
    with pytest.raises(InputError, match="--skull on or --skull stripped"):
        whole_volume_preprocessing().transforms[0](item)
    assert "review" not in whole_volume_preprocessing(skull="stripped")(item)


def test_a_head_is_never_segmented_as_a_brain(brain, volume_run, slice_run, monkeypatch):
    with pytest.raises(InputError, match="skull on"):
        glioseg.segment(flair=with_skull(brain), model=slice_run)
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=r'skull on.*pip install "\.\[scanner\]"'):
        glioseg.segment(flair=with_skull(brain), model=volume_run)


def test_scans_that_need_nothing_pass_untouched(phantoms):
    scans = read_scans(list(scans_of(phantoms / "phantom_000").values()), SEQUENCES, SEQUENCES)
    prepared = PrepareScans()(scans)
    assert all(prepared.volumes[name] is scans.volumes[name] for name in SEQUENCES)


def sparse_noise(image):
    noise = np.random.default_rng(0).normal(0, 2, image.shape)
    return nib.Nifti1Image(np.int16(np.maximum(voxels(image) + noise, 0)), image.affine)


def z_scored_then_noisy(image):
    noise = np.random.default_rng(0).normal(0, 0.02, image.shape)
    return nib.Nifti1Image(voxels(z_scored(image)) + noise, image.affine)


@pytest.mark.parametrize("change", [noisy, sparse_noise, z_scored_then_noisy])
def test_a_noisy_background_is_cleared(brain, change):
    cleared = PrepareScans()(read_scans([change(brain)], ["flair"], ["flair"])).reference
    assert dice(cleared.voxels != 0, voxels(brain) != 0) > 0.98


def test_motion_is_recovered_and_the_mask_lies_on_the_reference(volume_run):
    phantom, rng = make_phantom(7, (120, 140, 100)), np.random.default_rng(1)
    motions = {"flair": np.eye(4), "t1ce": random_motion(rng, phantom["t1ce"])}
    images = {name: scanner_like(phantom[name], motion) for name, motion in motions.items()}
    assert motion_error_mm(images, motions, "t1ce") < 1
    result = glioseg.segment(**images, model=volume_run)
    assert result.notes[0].startswith("Aligned T1ce to FLAIR")
    assert np.array_equal(result.mask.affine, images["flair"].affine)
    assert dice(voxels(result.mask) > 0, voxels(phantom["seg"])[..., 2::5] > 0) > 0.7


def test_a_failed_alignment_is_an_error(brain):
    static = np.random.default_rng(0).integers(200, 600, SHAPE, np.int16) * (voxels(brain) > 0)
    scans = read_scans([brain, nib.Nifti1Image(static, brain.affine)], ["flair", "t1"], SEQUENCES)
    with pytest.raises(InputError, match="aligning T1 to FLAIR failed"):
        PrepareScans(align="always")(scans)


def write_series(folder, image, number, description, **fields):
    """Write an LPS image as MR slices, under names that say nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    to_lps, series = np.diag([-1, -1, 1, 1]) @ image.affine, generate_uid()
    for index, pixels in enumerate(voxels(image).T):
        file = pydicom.Dataset()
        file.file_meta = pydicom.dataset.FileMetaDataset()
        file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        file.update(
            {
                **{
                    "PatientName": "Zzyzx",
                    "PatientID": "ID90210",
                    "PatientBirthDate": "19551105",
                },
                **{"SOPClassUID": MRImageStorage, "Modality": "MR", "InstanceNumber": index + 1},
                **{"StudyInstanceUID": "1.2.3.4", "FrameOfReferenceUID": "1.2.3.5"},
                **{
                    "SeriesInstanceUID": series,
                    "SeriesNumber": number,
                    "SeriesDescription": description,
                },
                "ImagePositionPatient": (to_lps @ [0, 0, index, 1])[:3].tolist(),
                **{
                    "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                    "PixelSpacing": [1, 1],
                    "SliceThickness": 1,
                },
                **fields,
            }
        )
        file.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16)
        file.save_as(folder / file.SOPInstanceUID[-12:], enforce_file_format=True)


@pytest.fixture
def study(tmp_path):
    phantom, folder = make_phantom(0), tmp_path / "visit"
    write_series(folder, phantom["flair"], 5, "AX FLAIR Zzyzx")
    write_series(folder / "b", phantom["t1"], 6, "t1_mprage")
    write_series(folder / "c", phantom["t1ce"], 7, "t1_mprage", ContrastBolusAgent="Gadovist")
    write_series(folder / "d", phantom["t2"], 8, "tse_tra", RepetitionTime=4000, EchoTime=100)
    write_series(folder / "e", phantom["t2"].slicer[:, :, 30:33], 1, "T2 localizer")
    return folder, phantom


def test_dicom_gives_its_nifti_twin_s_mask_and_a_seg_of_it(
    study, volume_run, tmp_path, capsys, recwarn
):
    (folder, phantom), out = study, tmp_path / "out"
    assert main(["segment", str(folder), "-o", str(out), "--model", str(volume_run)]) == 0
    twin = glioseg.segment(**{name: phantom[name] for name in SEQUENCES}, model=volume_run).mask
    assert np.array_equal(in_ras(out / "visit.nii.gz"), in_ras(twin))

    seg = hd.seg.segread(io.BytesIO((out / "visit.seg.dcm").read_bytes()))
    stored = seg.get_volume(combine_segments=True)
    depths = Volume(stored.array, np.diag([-1, -1, 1, 1]) @ stored.affine)
    labels = np.uint8([0, 2, 1, 4])[depths.on(Volume(voxels(twin), twin.affine).grid, order=0)]
    assert labels.any()
    assert np.array_equal(labels, voxels(twin))
    flair = pydicom.dcmread(next(path for path in folder.iterdir() if path.is_file()))
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == flair.SeriesInstanceUID

    texts = [
        path.read_text() for path in out.rglob("*") if path.suffix in (".csv", ".json", ".html")
    ]
    everything = " ".join([*capsys.readouterr(), *texts, *(str(w.message) for w in recwarn)])
    assert "T1ce is series 7" in (out / "report.html").read_text()
    assert not any(secret in everything for secret in ("Zzyzx", "ID90210", "19551105"))


def test_two_candidates_are_listed_with_the_option_that_picks_one(study):
    folder, phantom = study
    write_series(folder / "f", phantom["flair"], 9, "FLAIR repeat")
    with pytest.raises(InputError, match=r"series 5 .* or series 9 .*--series flair=NUMBER"):
        glioseg.find_cases(folder)
    (case,) = glioseg.find_cases(folder, series="flair=9,t1=none").cases
    assert case.sequences == ("t1ce", "t2", "flair")
    assert case.images[-1].parent == folder / "f"


def test_a_series_with_a_slice_missing_is_refused(study, volume_run, tmp_path):
    folder, _ = study
    next(p for p in (folder / "d").iterdir() if pydicom.dcmread(p).InstanceNumber == 30).unlink()
    with pytest.raises(InputError, match=r"T2 series .* not one whole volume"):
        glioseg.segment_cases(folder, tmp_path / "out", model=volume_run)
