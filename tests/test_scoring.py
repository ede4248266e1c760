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
from glioseg.pipeline.scoring.lesions import dilated, lesion_marks
from glioseg.pipeline.scoring.rules import RULES
from glioseg.pipeline.scoring.scores import score_masks
from glioseg.transforms.core.components import components
from glioseg.transforms.core.geometry import Volume
from tests.helpers import reoriented, save


def mask(*boxes, value=1):
    result = np.zeros((60, 50, 40), np.uint8)
    for box in boxes:
        result[box] = value
    return result


def score(pred, truth, spacing=(1, 1, 1), rules="glioma2023", region="WT"):
    truth = Volume(truth, np.diag([*spacing, 1.0]))
    return score_masks(pred, truth, [region], RULES[rules])[region]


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


@pytest.mark.parametrize(
    ("rules", "region", "gap", "ignored"),
    [
        ("glioma2024", "WT", 6, 20),
        ("glioma2024", "ET", 6, 10),
        ("metastases", "WT", 2, 2),
        ("meningioma", "WT", 2, 50),
        ("paediatric", "WT", 10, 10),
    ],
)
def test_each_challenge_has_its_own_gap_and_threshold(rules, region, gap, ignored):
    def lesions(box):
        truth = mask(CUBE, box, value=3)
        return score(truth, truth, rules=rules, region=region)["lesions_found"]

    assert [lesions(np.s_[15 + n : 40, 5:15, 5:15]) for n in (gap, gap + 1)] == [1, 2]
    assert [lesions(np.s_[:n, 45, 35]) for n in (ignored, ignored + 1)] == [1, 2]


def test_each_lesion_has_its_fate_place_and_volume():
    affine = nib.affines.from_matvec(np.diag([-1, 1, 2]), (100, 0, 0))
    pred, truth = Volume(mask(CUBE, np.s_[30, 45, 2]), affine), Volume(mask(CUBE, FAR), affine)
    marks = {m.kind: (*m.centre_mm, m.volume_ml) for m in lesion_marks(pred, truth, ["WT", "ET"])}
    assert marks == {
        "found": pytest.approx((90.5, 9.5, 19, 2)),
        "missed": pytest.approx((58, 32, 44, 0.25)),
        "false": pytest.approx((70, 45, 4, 0.002)),
    }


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


@pytest.mark.parametrize("axis", range(3))
def test_specks_in_one_row_are_told_apart(axis):
    row = np.array([True, False, True]).reshape(np.roll([3, 1, 1], axis))
    assert components(row)[1] == 2


@given(st.integers(0, 999))
def test_dilation_is_scipy_s(seed):
    seeds, element = blobs(seed, 0.2), ndimage.generate_binary_structure(3, 2)
    assert np.array_equal(dilated(seeds, 3), ndimage.binary_dilation(seeds, element, iterations=3))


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


def test_notes_in_the_scores_outlast_a_second_evaluation(folders, tmp_path):
    def earlier_tables():
        glioseg.evaluate(*folders[:2], tmp_path / "out", labels="brats2020", report=False)
        return [path.read_text() for path in tmp_path.glob("out/earlier_tables/*")]

    assert earlier_tables() == earlier_tables() == []
    noted = (tmp_path / "out/scores.csv").read_text() + "checked by eye\n"
    (tmp_path / "out/scores.csv").write_text(noted)
    assert earlier_tables() == [noted]


def test_the_run_says_which_lesion_rules_it_applied(folders):
    pred, truth, _ = folders
    notes = [
        glioseg.evaluate(pred, truth, labels="brats2020", lesion_rules=rules).notes[0]
        for rules in (None, "metastases")
    ]
    assert "2023 glioma" in notes[0]
    assert "metastases" in notes[1]


def test_paediatric_labels_must_be_declared(folders, tmp_path):
    labels, name = folders[2], "BraTS-PED-09001-000"
    truth = np.uint8([0, 2, 4, 0, 1])[labels]
    truth[7, 7:13, 7:13] = 3
    pair = save(tmp_path / f"p/{name}.nii", labels), save(tmp_path / f"t/{name}-seg.nii", truth)
    with pytest.raises(glioseg.InputError, match="--labels: brats-ped"):
        glioseg.evaluate(*pair)
    result = glioseg.evaluate(*pair, labels="brats-ped", prediction_labels="brats2020")
    assert result.scores["dice"].tolist() == [1] * 3
    assert "--lesion-rules paediatric" in result.notes[0]
    with pytest.raises(glioseg.InputError, match="far better as brats20"):
        glioseg.evaluate(*pair, labels="brats-ped")


def test_an_assumed_scheme_in_which_a_region_never_occurs_is_refused(folders):
    pred, truth, labels = folders
    for path in pred.iterdir():
        save(path, np.uint8([0, 1, 1, 0, 2])[labels])
    with pytest.raises(glioseg.InputError, match=r"never hold ET.*--prediction-labels"):
        glioseg.evaluate(pred, truth, labels="brats2020")
    declared = {"labels": "brats2020", "prediction_labels": "oedema=1,enhancing=2"}
    result = glioseg.evaluate(pred, truth, **declared)
    assert result.scores["dice"][:3].tolist() == pytest.approx([1, 2 * 64 / (64 + 216), 1])
    assert "has no necrosis" in str(result)


def test_swapped_tissues_are_not_scored_in_silence(folders, tmp_path):
    labels = folders[2]
    pred = save(tmp_path / "p/a.nii", np.uint8([0, 2, 1, 0, 3])[labels])
    truth = save(tmp_path / "t/a.nii", np.minimum(labels, 3))
    with pytest.raises(glioseg.InputError, match="far better as decathlon"):
        glioseg.evaluate(pred, truth, tmp_path / "out", labels="brats2023")
    assert not list((tmp_path / "out").rglob("*.html"))


@pytest.mark.parametrize("with_scan", [True, False])
def test_a_truth_that_lost_its_origin_is_blamed(folders, with_scan):
    pred, truth, labels = folders
    placed = nib.affines.from_matvec(np.eye(3), (-30, 20, 0))
    for path in [pred / "b.nii.gz", *[truth / "b_flair.nii.gz"] * with_scan]:
        save(path, labels, placed)
    result = glioseg.evaluate(pred, truth, labels="brats2020")
    ((case, finding),) = result.problems
    assert (case, "true mask" in finding, "--match-voxels" in finding) == ("b", True, True)
    assert result.scores["dice"].tolist() == [1] * 6
    result = glioseg.evaluate(pred, truth, labels="brats2020", match_voxels=True)
    assert (result.scores["dice"].tolist(), result.problems) == ([1] * 9, [])


def test_a_misplaced_prediction_is_a_miss_and_a_cropped_truth_is_not(folders):
    pred, truth, labels = folders
    for case in "ab":
        save(truth / f"{case}_flair.nii.gz", labels)
    corner = nib.affines.from_matvec(np.eye(3), (5, 5, 5))
    save(pred / "a.nii.gz", labels, corner)
    save(truth / "b_seg.nii.gz", labels[CUBE], corner)
    result = glioseg.evaluate(pred, truth, labels="brats2020")
    assert result.scores.groupby("case")["dice"].mean()[["a", "b"]].tolist() == [0, 1]


def test_the_official_scorer_s_figures(real_data):
    folder = real_data / "scoring"
    expected = pd.read_csv(folder / "expected.csv", index_col=["case", "region"])
    ours = glioseg.evaluate(folder / "predictions", folder / "truth").scores
    ours = ours.set_index(["case", "region"]).loc[expected.index, expected.columns]
    assert ours.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-4)
