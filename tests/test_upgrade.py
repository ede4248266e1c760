"""Run folders, checkpoints and studies that 0.1.0 wrote: see stored/write_runs.py."""

import tarfile

import numpy as np
import pandas as pd
import pytest
from monai import bundle

import glioseg
from glioseg import InputError
from glioseg.pipeline.cases import splits
from tests.helpers import ROOT, read, same_weights, voxels, weights

SMALL = {"features": [4] * 6, "learning_rate": 0.03, "sequences": "flair", "precision": "float32"}
SHORT = SMALL | {"epochs": 2, "val_interval": 1}
SLICE = SHORT | {"bundle": "brats_middle_slice", "image_size": 32}
VOLUME = SHORT | {"steps_per_epoch": 3, "batch_size": 8, "patch_size": 48}


@pytest.fixture
def old(tmp_path):
    with tarfile.open(ROOT / "tests/stored/runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in tmp_path.rglob("*.json"):
        path.write_text(path.read_text().replace("/tmp/glioseg-0.1.0", tmp_path.as_posix()))
    return tmp_path


def run_with_monai(root, *configs, **settings):
    files = [str(root / "configs" / f"{name}.json") for name in configs]
    settings = {name: str(value) for name, value in settings.items()}
    bundle.run(config_file=files, logging_file=False, bundle_root=str(root), **settings)


@pytest.mark.parametrize("name", ["slice", "volume"])
def test_an_old_run_gives_the_same_masks_through_both_interfaces(name, old):
    settings = {"precision": "float32", "report": False}
    glioseg.segment_cases(old / "data", old / "ours", model=old / name, **settings)
    settings |= {"side": "all", "output_dir": old / "monai"}
    run_with_monai(old / name, "train", "evaluate", **settings)
    for path in sorted((old / f"{name}_masks").glob("*.nii.gz")):
        assert voxels(path).any()
        for folder in ("ours", "monai/masks"):  # another CPU may round a voxel or two otherwise
            assert np.count_nonzero(voxels(old / folder / path.name) != voxels(path)) <= 2


@pytest.mark.parametrize("through_monai", [False, True])
def test_an_old_checkpoint_resumes_as_0_1_0_would_have(through_monai, old):
    run = old / "slice_interrupted"
    if through_monai:
        run_with_monai(run, "train", output_dir=run, precision="float32")
    else:
        glioseg.train(old / "data", run, **SLICE)
    ours, theirs = pd.read_csv(run / "history.csv"), pd.read_csv(old / "slice_uninterrupted.csv")
    for column in ("training/loss", "validation/loss"):
        assert ours[column].tolist() == pytest.approx(theirs[column].tolist(), rel=1e-3)


def test_an_old_run_resumes_with_its_own_recipe_and_sides(old, monkeypatch):
    run = old / "volume_interrupted"
    sides, first = read(run / "split.json"), weights(run, "model.pt")
    moved = {sides["training"][0]["patient"]: "validation"}
    monkeypatch.setattr(splits, "_fixed_sides", lambda split: moved)
    glioseg.segment_cases(old / "data/phantom_000", old / "early", model=run, report=False)
    assert "volume_interrupted is unfinished" in (old / "early/volumes.csv").read_text()
    with pytest.raises(InputError, match="what differs is batch_size"):
        glioseg.train(old / "data", run, **VOLUME | {"batch_size": 4})
    glioseg.train(old / "data", run, **VOLUME)
    assert pd.read_csv(run / "history.csv")["epoch"].tolist() == [1, 2]
    assert read(run / "models/provenance.json")["kept"]["epoch"] == 2
    assert not same_weights(first, weights(run))
    assert read(run / "split.json") == sides


def test_an_old_run_is_fine_tuned_into_a_run_of_today_s_format(old):
    settings = {"dataset_dir": old / "data", "init_from": old / "volume", "epochs": 0}
    settings["learning_rate"] = 0.03  # the run's own, which fine-tuning would otherwise lower
    run_with_monai(old / "volume", "train", output_dir=old / "same", **settings)
    assert same_weights(weights(old / "same"), weights(old / "volume"))
    assert read(old / "same/configs/train.json")["learning_rate"] == 0.03
    for path in old.glob("same/configs/*.json"):
        assert "glioseg.pipeline" not in path.read_text()
    scan = old / "data/phantom_001/phantom_001_flair.nii.gz"
    masks = [
        voxels(glioseg.segment(flair=scan, model=old / name, precision="float32").mask)
        for name in ("same", "volume")
    ]
    assert np.count_nonzero(masks[0] != masks[1]) <= 2
    tuned = glioseg.train(old / "data", old / "tuned", start_from=old / "slice", epochs=1)
    assert not same_weights(weights(tuned), weights(old / "slice", "model.pt"))


def test_an_old_study_goes_on_where_it_stopped(old):
    finished = old / "study/runs/fold-1of3_seed-0"
    before = {path: path.read_bytes() for path in finished.rglob("*") if path.is_file()}
    result = glioseg.study("folds", old / "data", old / "study", folds=3, **SLICE)
    assert result.table["patients"].tolist() == [2, 1, 1, 4]
    assert before == {path: path.read_bytes() for path in before}
