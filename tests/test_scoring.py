import csv

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import surface_distance
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import glioseg
from glioseg.cli import main
from glioseg.pipeline.scoring.lesions import _dilated
from glioseg.pipeline.scoring.scores import score_masks
from glioseg.transforms.core.geometry import Volume
from tests.helpers import reoriented, save


def mask(*boxes, value=1):
    result = np.zeros((60, 50, 40), np.uint8)
    for box in boxes:
        result[box] = value
    return result


def score(pred, truth, spacing=(1, 1, 1)):
    return score_masks(pred, Volume(truth, np.diag([*spacing, 1.0])), ["WT"])["WT"]


def subset(scores, *names):
    return tuple(scores[name] for name in names)


CUBE, FAR = np.s_[5:15, 5:15, 5:15], np.s_[40:45, 30:35, 20:25]
COUNTS = ("lesions_found", "lesions_false", "lesions_missed")
MAIN = ("dice", "hd95_mm", "lesion_dice", "lesion_hd95_mm")


def test_empty_masks():
    assert subset(score(mask(), mask()), *MAIN, "sensitivity") == (1, 0, 1, 0, 1)
    assert subset(score(mask(), mask(CUBE)), *MAIN, *COUNTS) == (0, 374, 0, 374, 0, 0, 1)
    assert subset(score(mask(CUBE), mask()), *MAIN, *COUNTS) == (0, 374, 0, 374, 0, 1, 0)


def test_a_shifted_cube_on_anisotropic_voxels():
    scores = score(mask(np.s_[5:15, 5:15, 7:17]), mask(CUBE), (1, 0.5, 3))
    assert subset(scores, *MAIN, "sensitivity", "precision") == pytest.approx(
        (0.8, 6, 0.8, 6, 0.8, 0.8)
    )
    assert subset(scores, "specificity", "accuracy") == pytest.approx(
        (1 - 200 / 119_000, 1 - 400 / 120_000)
    )


def test_one_lesion_found_one_missed_and_one_false():
    scores = score(mask(CUBE, np.s_[30, 45, 2]), mask(CUBE, FAR))
    assert subset(scores, *MAIN[2:], *COUNTS) == pytest.approx((1 / 3, 2 * 374 / 3, 1, 1, 1))


@pytest.mark.parametrize(("gap", "lesions"), [(6, 1), (7, 2)])
def test_lesions_join_when_their_dilations_touch(gap, lesions):
    truth = mask(CUBE, np.s_[15 + gap : 30, 5:15, 5:15])
    assert score(truth, truth)["lesions_found"] == lesions


@pytest.mark.parametrize(("spacing", "missed"), [((1, 1, 1), 0), ((1, 1, 1.1), 1)])
def test_a_lesion_of_50_cubic_mm_is_left_out(spacing, missed):
    truth = mask(CUBE, np.s_[40:45, 30:35, 20:22])
    assert score(mask(CUBE), truth, spacing)["lesions_missed"] == missed
    assert subset(score(truth, truth, spacing), *COUNTS) == (1 + missed, 0, 0)


def blobs(seed, level):
    return (
        ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(22, 19, 16)), 1.5) > level
    )


@given(st.integers(0, 999), st.tuples(*[st.sampled_from([0.5, 1.0, 3.0])] * 3), st.floats(0, 0.15))
def test_hd95_is_that_of_surface_distance(seed, spacing, level):
    pred, truth = blobs(seed, level), blobs(seed + 1, level)
    distances = surface_distance.compute_surface_distances(truth, pred, spacing)
    expected = surface_distance.compute_robust_hausdorff(distances, 95)
    assert score(np.uint8(pred), np.uint8(truth), spacing)["hd95_mm"] == pytest.approx(expected)


@given(st.integers(0, 999))
def test_dilation_is_scipy_s(seed):
    seeds, element = blobs(seed, 0.2), ndimage.generate_binary_structure(3, 2)
    assert np.array_equal(_dilated(seeds), ndimage.binary_dilation(seeds, element, iterations=3))


@pytest.fixture
def folders(tmp_path):
    truth = mask(CUBE, value=2)
    truth[7:13, 7:13, 7:13], truth[8:12, 8:12, 8:12] = 1, 4
    for case in ("a", "b", "=1+1"):
        save(tmp_path / f"truth/{case}_seg.nii.gz", truth)
        save(tmp_path / f"pred/{case}.nii.gz", truth)
    return tmp_path / "pred", tmp_path / "truth", truth


def test_each_side_has_its_own_scheme_and_axis_order(folders):
    pred, truth, labels = folders
    other = nib.Nifti1Image(np.uint8([0, 2, 1, 0, 3])[labels], np.eye(4))
    for path in pred.iterdir():
        nib.save(reoriented(other, "ILA"), path)
    with pytest.raises(glioseg.InputError, match="--prediction-labels"):
        glioseg.evaluate(pred, truth, labels="brats2020")
    with pytest.raises(glioseg.InputError, match="--labels"):
        glioseg.evaluate(pred, truth)
    result = glioseg.evaluate(pred, truth, labels="brats2020", prediction_labels="decathlon")
    assert result.scores["dice"].tolist() == [1] * 9


def test_a_missing_prediction_is_a_named_miss_and_an_unlabelled_case_is_not_scored(
    folders, tmp_path, capsys
):
    pred, truth, labels = folders
    (pred / "b.nii.gz").unlink()
    save(truth / "b_seg.nii.gz", mask(CUBE, value=2))  # no core, which absence must not earn
    save(truth / "c_flair.nii.gz", labels)
    save(pred / "c.nii.gz", labels)
    out = tmp_path / "out"
    assert main(["evaluate", str(pred), str(truth), "-o", str(out), "--labels", "brats2020"]) == 1
    assert "b: " in capsys.readouterr().err
    rows = list(csv.DictReader((out / "scores.csv").read_text().splitlines()))
    assert {(row["case"], row["dice"]) for row in rows} == {
        ("'=1+1", "1.0"),
        ("a", "1.0"),
        ("b", "0.0"),
    }
    summary = pd.read_csv(out / "summary.csv").set_index(["region", "figure"]).loc["ET", "dice"]
    assert summary[["mean", "median", "high"]].tolist() == pytest.approx([2 / 3, 1, 1])
    assert summary["low"] < 0.4


def test_two_folders_give_a_paired_difference(folders, tmp_path):
    pred, truth, labels = folders
    for path in pred.iterdir():
        save(tmp_path / "second" / path.name, np.roll(labels, 1, axis=0))
    result = glioseg.evaluate(pred, truth, compare=tmp_path / "second", labels="brats2020")
    row = result.difference.set_index(["region", "figure"]).loc["WT", "dice"]
    assert row[["mean", "low", "high"]].tolist() == pytest.approx([-0.1] * 3)


def test_another_evaluation_s_folder_is_not_overwritten(folders, tmp_path):
    pred, truth, _ = folders
    for _ in range(2):
        glioseg.evaluate(pred, truth, tmp_path / "out", labels="brats2020", report=False)
    with pytest.raises(glioseg.InputError, match="another run"):
        glioseg.evaluate(truth, truth, tmp_path / "out", labels="brats2020")


def test_the_official_scorer_s_figures(real_data):
    folder = real_data / "scoring"
    expected = pd.read_csv(folder / "expected.csv", index_col=["case", "region"])
    ours = glioseg.evaluate(folder / "predictions", folder / "truth").scores
    ours = ours.set_index(["case", "region"]).loc[expected.index, expected.columns]
    assert ours.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-4)
