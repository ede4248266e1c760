"""Several data sets in one run, scans without tumours, and fine-tuning on corrected masks."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import glioseg
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.training.verdict import in_words, paired_change
from tests.helpers import QUICK, read, save, voxels

VOLUME = QUICK["brats_whole_volume"] | {"epochs": 1}


def flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def relabel(folder, change):
    for path in folder.glob("*/*_seg.nii.gz"):
        save(path, change(voxels(path)).astype(np.uint8), nib.load(path).affine)


def split_off(data, name, numbers):
    for number in numbers:
        shutil.move(data / f"phantom_00{number}", data.parent / name / f"phantom_00{number}")
    return data.parent / name


def test_one_run_trains_on_full_masks_binary_masks_and_no_tumour(data, tmp_path, capsys):
    binary, healthy = split_off(data, "binary", [2, 3, 4]), split_off(data, "healthy", [5])
    relabel(binary, lambda labels: labels > 0)
    (binary / "dataset.json").write_text('{"labels": {"background": 0, "tumour": 1}}')
    next(healthy.glob("*/*_seg.nii.gz")).unlink()
    t1ce = nib.load(path := next(healthy.glob("*/*_t1ce.nii.gz")))
    nib.save(t1ce.slicer[2:-2], path)  # its sequences need not share a grid
    held_out = "$[c.item() for side in @cohort.sides.values() for c in side if c.id[-1] in '025']"
    own = VOLUME | {"validate::dataset::data": held_out}
    options = ["--tumour-free", healthy, *flags(own)]
    assert main(["train", *map(str, [data, binary, "-o", tmp_path / "run", *options])]) == 0
    split = read(tmp_path / "run/split.json")
    cases = {entry["case"]: entry for entry in split["training"] + split["validation"]}
    assert {entry["dataset"] for entry in cases.values()} == {"data", "binary", "healthy"}
    assert np.array_equal(voxels(nib.load(cases["phantom_005"]["label"])), np.zeros((80, 96, 64)))
    columns = set(pd.read_csv(tmp_path / "run/history.csv"))
    assert {f"validation/dice_mean_WT/{name}" for name in ("data", "binary", "healthy")} < columns
    assert "validation/dice_mean_ET/data" in columns
    assert "validation/dice_mean_ET/binary" not in columns
    assert "No training mask" not in capsys.readouterr().err
    stock = {"validate::key_metric": {"dice": {"_target_": "MeanDice"}}}
    with pytest.raises(InputError, match="enhancing tumour of phantom_002"):
        glioseg.train([data, binary], tmp_path / "stock", **own | stock)


def test_a_set_without_enhancing_tumour_is_warned_of(data, tmp_path, capsys):
    relabel(data, lambda labels: np.where(labels == 4, 1, labels))
    settings = flags(QUICK["brats_multiclass"] | {"epochs": 0})
    assert main(["train", str(data), "-o", str(tmp_path / "run"), *settings]) == 0
    assert "No training mask has enhancing tumour" in capsys.readouterr().err


def test_fine_tuning_takes_corrections_and_says_whether_it_helped(
    class_run, data, tmp_path, capsys
):
    for path in data.glob("*/*_seg.nii.gz"):
        path.rename(tmp_path / path.name)
    masks, tuned = tmp_path / "masks", tmp_path / "tuned"
    glioseg.segment_cases(data, masks, model=class_run, report=False)
    command = [*map(str, ["train", data, "--masks", masks, "--from", class_run]), "--epochs=1"]
    command += ["--set=slices_per_case=4", "-o"]
    assert main([*command, str(tuned)]) == 1
    assert "are a model's own, unedited, and there are no others" in capsys.readouterr().err

    start = read(class_run / "models/provenance.json")
    untouched = start["trained_on"][0]
    for path in tmp_path.glob("*_seg.nii.gz"):
        if (case := path.name.removesuffix("_seg.nii.gz")) != untouched:
            shutil.copy(path, masks / f"{case}.nii.gz")
    assert main([*command, str(tuned)]) == 0
    said = capsys.readouterr().err
    assert f"{untouched} are a model's own, unedited, so those cases are left out" in said
    assert "that neither model trained on, going by their ids, mean Dice went from" in said
    assert untouched not in (tuned / "split.json").read_text()
    rows, verdict = pd.read_csv(tuned / "history.csv"), read(tuned / "fine_tuning.json")
    assert verdict["patients"]
    assert not set(verdict["patients"]) & set(read(tuned / "models/provenance.json")["trained_on"])
    assert rows["epoch"].tolist() == [0, 1]
    assert rows["validation/dice_mean"].tolist() == pytest.approx(
        [verdict["before"], verdict["after"]]
    )
    assert read(tuned / "configs/train.json")["learning_rate"] == 0.0001


def test_unedited_masks_on_request_are_trained_on_and_never_validated(class_run, data, tmp_path):
    case = read(class_run / "models/provenance.json")["chosen_on"][0]
    glioseg.segment_cases(data / case, tmp_path / "masks", model=class_run, report=False)
    shutil.copy(tmp_path / f"masks/{case}.nii.gz", data / case / f"{case}_seg.nii.gz")
    settings = {"start_from": class_run, "epochs": 0, "learning_rate": 0.02, "use_unedited": True}
    tuned = glioseg.train(data, tmp_path / "tuned", **settings)
    assert case in read(tuned / "models/provenance.json")["trained_on"]
    assert case not in read(tuned / "fine_tuning.json")["patients"]
    assert read(tuned / "configs/train.json")["learning_rate"] == 0.02
    own_config = {"bundle": tuned, "start_from": class_run, "use_unedited": True}
    assert glioseg.train(data, tuned, **own_config) == tuned  # it is the same run


def test_a_folder_of_other_masks_is_refused(data, tmp_path):
    save(tmp_path / "masks/stranger.nii.gz", np.zeros((4, 4, 4), np.uint8))
    with pytest.raises(InputError, match=r"No mask in .* is named for a case"):
        glioseg.train(data, tmp_path / "run", masks=tmp_path / "masks")


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ([0.1, 0.11, 0.12], "helped"),
        ([-0.1, -0.11, -0.12], "harmed"),
        ([0.3, 0.1, -0.1], "unclear"),
        ([0.3, 0.3], "unclear"),
    ],
)
def test_the_verdict_is_paired(changes, verdict):
    before = {f"p{number}": 0.3 * number + 0.2 for number in range(len(changes))}
    after = {
        name: dice + change for (name, dice), change in zip(before.items(), changes, strict=True)
    }
    result = paired_change(before, after)
    assert (result["verdict"], result["change"]) == (verdict, pytest.approx(np.mean(changes)))
    if verdict == "helped":  # t is 4.303 for three patients, and the standard error 0.01 / √3
        assert result["low"] == pytest.approx(0.11 - 4.303 * 0.01 / 3**0.5, abs=1e-5)
    assert f"On {len(changes)} patients" in in_words(result)
