"""The shipped weights on real scans. The model may have trained on these: no accuracy claim."""

import nibabel as nib
import numpy as np
import pytest

import glioseg
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.jobs import run_job
from glioseg.transforms.core.mask_files import read_mask
from tests.helpers import dice, in_ras, read, reoriented, scans_of, voxels
from tests.layouts import LAYOUTS


@pytest.fixture(scope="module")
def case(real_data):
    return real_data / "volumes/BraTS20_Training_001"


@pytest.fixture(scope="module")
def expected(case):
    return glioseg.segment(**scans_of(case))


def test_the_default_model_finds_the_tumour(case, expected):
    assert dice(voxels(expected.mask) > 0, voxels(next(case.glob("*_seg.nii.gz"))) > 0) > 0.85


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_mask(layout, case, expected, tmp_path):
    LAYOUTS[layout](case, tmp_path / "data")
    glioseg.segment_cases(tmp_path / "data", tmp_path / "out", report=False)
    (found,) = glioseg.find_cases(tmp_path / "data").cases
    depths = read_mask(tmp_path / f"out/{found.id}.nii.gz", found.scheme or expected.scheme).voxels
    assert np.array_equal(depths, read_mask(expected.mask, expected.scheme).voxels)


@pytest.mark.parametrize("codes", ["RAS", "SPL", "AIR"])
def test_every_orientation_gives_the_same_mask(codes, case, expected):
    images = {name: reoriented(nib.load(path), codes) for name, path in scans_of(case).items()}
    ours, theirs = in_ras(glioseg.segment(**images).mask), in_ras(expected.mask)
    assert min(dice(ours == label, theirs == label) for label in (1, 2, 4)) > 0.999


def test_the_middle_slice_weights_score_what_their_record_says(real_data, tmp_path):
    root = glioseg.find_bundle("brats_middle_slice")
    settings = {"dataset_dir": real_data / "slices", "output_dir": tmp_path, "report": False}
    run_job(Config.read(root, "evaluate", settings))
    recorded = read(root / "models/provenance.json")["kept"]["validation/dice_pooled"]
    assert read(tmp_path / "metrics.json")["dice_pooled"] == pytest.approx(recorded, abs=0.003)
    assert recorded >= 0.78


def test_raw_hospital_scans_get_a_mask_on_their_flair(real_data, tmp_path):
    glioseg.segment_cases(real_data / "hospital", tmp_path)
    (found,) = glioseg.find_cases(real_data / "hospital").cases
    flair, mask = nib.load(found.images[-1]), nib.load(tmp_path / f"{found.id}.nii.gz")
    assert (mask.shape, mask.affine.tolist()) == (flair.shape, flair.affine.tolist())
    assert np.median(voxels(flair)[voxels(mask) > 0]) > np.percentile(voxels(flair), 90)
    assert (tmp_path / "report.html").read_text().count("<img") == 2
