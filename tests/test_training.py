import csv
import doctest
import inspect
import itertools
import json
import shutil

import pytest
import torch
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.losses import DiceFocalLoss
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import glioseg
from glioseg import InputError
from glioseg.pipeline.bundle import engines
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.jobs import run_job
from glioseg.pipeline.compute import autocast
from glioseg.pipeline.files import locked
from glioseg.pipeline.networks import FoldedUNet
from glioseg.transforms.core.labels import UNKNOWN
from tests.helpers import (
    BUNDLES,
    QUICK,
    bundle_arguments,
    kill_when,
    python,
    read,
    same_weights,
    save,
    scans_of,
    voxels,
    weights,
)

SLICE, VOLUME = QUICK["brats_middle_slice"], QUICK["brats_whole_volume"]


def history(run):
    return list(csv.DictReader((run / "history.csv").read_text().splitlines()))


def test_every_bundle_learns_phantoms(run):
    assert read(run / "models/provenance.json")["kept"]["validation/dice_pooled"] > 0.6


def test_the_run_records_its_split(slice_run):
    provenance, split = read(slice_run / "models/provenance.json"), read(slice_run / "split.json")
    assert [entry["patient"] for entry in split["training"]] == provenance["trained_on"]
    assert [entry["patient"] for entry in split["validation"]] == provenance["chosen_on"]
    assert (len(split["training"]), len(split["validation"])) == (4, 2)


def test_tensorboard_has_every_curve_and_pictures(slice_run):
    events = EventAccumulator(str(slice_run / "tensorboard")).Reload()
    metrics = (
        "loss",
        "dice_mean",
        "dice_pooled",
        "accuracy",
        "sensitivity",
        "specificity",
        "precision",
    )
    tags = {f"{side}/{name}" for side in ("training", "validation") for name in metrics}
    tags = tags - {"training/dice_mean"} | {"training/learning_rate"}
    assert set(events.Tags()["scalars"]) == tags
    assert [event.step for event in events.Scalars("validation/loss")] == [10, 20, 30, 40]
    assert len(events.Tags()["images"]) == 2


def validated(logits, label, regions, **identities):
    metrics = glioseg.ValidationMetrics(torch.nn.BCEWithLogitsLoss(), regions)
    batch = {"image": logits, "label": label, **identities}
    validator = SupervisedEvaluator(
        "cpu", [batch], torch.nn.Identity(), key_val_metric={"dice_mean": metrics}
    )
    validator.run()
    return validator.state.metrics


def test_a_false_positive_on_an_empty_slice_counts():
    label, logits = torch.zeros(3, 1, 4, 4), -torch.ones(3, 1, 4, 4)
    label[0, 0, :2] = logits[0, 0, :1] = logits[1, 0, :1] = 1
    metrics = validated(logits, label, ["WT"])
    expected = {"dice_mean": (2 / 3 + 0 + 1) / 3, "dice_pooled": 0.5, "accuracy": 40 / 48}
    expected |= {"sensitivity": 0.5, "specificity": 36 / 40, "precision": 0.5}
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_validation_leaves_out_what_a_mask_does_not_say_and_comes_by_data_set():
    label, logits = torch.zeros(2, 3, 4, 4), -torch.ones(2, 3, 4, 4)
    label[:, :, :2], logits[0, :, :2], logits[1, :, :1], logits[1, 0, 3] = 1, 1, 1, 1
    label[1, [0, 2], :2] = UNKNOWN
    metrics = validated(logits, label, ["TC", "WT", "ET"], dataset=["full", "binary"])
    assert metrics["dice_mean_TC"] == metrics["dice_pooled_ET"] == metrics["dice_mean/full"] == 1
    assert metrics["dice_mean_WT"] == pytest.approx((1 + 2 / 3) / 2)
    assert metrics["dice_mean/binary"] == metrics["dice_mean_WT/binary"] == pytest.approx(2 / 3)
    assert "dice_mean_TC/binary" not in metrics


@pytest.mark.parametrize("name", ["without_random", "ValidationMetrics"])
def test_the_docstring_s_example_runs(name):
    failed, attempted = doctest.testmod(inspect.getmodule(getattr(glioseg, name)))
    assert attempted
    assert not failed


def test_any_loss_of_regions_skips_unknown_voxels_and_one_of_classes_is_refused():
    label = torch.tensor([[[UNKNOWN, 0], [1, 0], [UNKNOWN, 0]]])
    logits = torch.ones(1, 3, 2, requires_grad=True)
    glioseg.KnownVoxelsLoss(DiceFocalLoss(sigmoid=True))(logits, label).backward()
    assert torch.equal(logits.grad == 0, label == UNKNOWN)
    with pytest.raises(InputError, match="ClassCrossEntropy needs each voxel's class"):
        glioseg.KnownVoxelsLoss(glioseg.named_loss("categorical"))(torch.ones(1, 4, 2), label)


@pytest.mark.parametrize(("earlier_steps", "mean"), [(0, 5), (1000, 0.5)])
def test_only_a_new_network_takes_its_statistics_from_the_last_batch(earlier_steps, mean):
    network = torch.nn.BatchNorm2d(1)
    network.num_batches_tracked += earlier_steps
    item = {"image": torch.tensor([[[4.0, 6.0]]]), "label": torch.tensor([[[0.0, 1.0]]])}
    SupervisedTrainer(
        "cpu",
        1,
        torch.utils.data.DataLoader([item]),
        network,
        torch.optim.SGD(network.parameters()),
        torch.nn.BCEWithLogitsLoss(),
        train_handlers=[glioseg.TrainingMonitor()],
    ).run()
    assert network.running_mean.item() == pytest.approx(mean)


def test_evaluation_repeats_the_kept_epoch_s_figures(run, tmp_path):
    result = run_job(Config.read(run, "evaluate", {"output_dir": tmp_path, "side": "validation"}))
    provenance = read(run / "models/provenance.json")
    kept = provenance["kept"]["validation/dice_pooled"]
    assert read(tmp_path / "metrics.json")["dice_pooled"] == pytest.approx(kept, abs=1e-3)
    assert sorted(set(result.scores["case"])) == provenance["chosen_on"]
    assert result.scores["dice"].mean() == pytest.approx(kept, abs=0.15)


def test_evaluation_takes_every_case_not_trained_on_by_default(class_run):
    split = read(class_run / "split.json")
    cases = Config.read(class_run, "evaluate", {})["cases"]
    assert len(cases) == len(split["validation"]) + len(split["test"]) == 2
    trained_on = read(class_run / "models/provenance.json")["trained_on"]
    assert {case.patient for case in cases}.isdisjoint(trained_on)


@pytest.mark.parametrize("bundle", BUNDLES[:2])  # one with a cache of volumes, and one without
def test_a_killed_run_resumes_to_the_same_weights(bundle, phantoms, tmp_path):
    settings = QUICK[bundle] | {"epochs": 6, "val_interval": 3, "dropout": 0.1}
    killed, root = tmp_path / "killed", glioseg.find_bundle(bundle)
    arguments = bundle_arguments(
        root, ["train.json"], dataset_dir=phantoms, output_dir=killed, **settings
    )
    kill_when((killed / "checkpoint.pt").exists, *arguments)
    assert not (killed / "models/model_final.pt").exists()
    glioseg.train(phantoms, killed, **settings)
    unbroken = glioseg.train(phantoms, tmp_path / "unbroken", **settings)
    for name in ("model.pt", "model_final.pt"):
        assert same_weights(weights(killed, name), weights(unbroken, name))
    assert [row["training/loss"] for row in history(killed)] == [
        row["training/loss"] for row in history(unbroken)
    ]
    assert not [*killed.rglob("*.partial"), *killed.glob(".cache")]


def test_a_time_budget_becomes_recorded_steps(phantoms, tmp_path, monkeypatch):
    step, validation = engines.seconds_per_step, engines.seconds_per_validation
    monkeypatch.setattr(engines, "seconds_per_step", lambda engine: step(engine) * 0 + 10)
    monkeypatch.setattr(engines, "seconds_per_validation", lambda engine: validation(engine) * 0)
    timed = glioseg.train(phantoms, tmp_path / "timed", **VOLUME | {"minutes": 1.5})
    assert read(timed / "models/provenance.json")["epochs"] == 3
    counted = glioseg.train(phantoms, tmp_path / "counted", **VOLUME | {"epochs": 3})
    assert same_weights(weights(timed), weights(counted))


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(phantoms, tmp_path, monkeypatch):
    prepare, steps = glioseg.AugmentedBatch.__call__, itertools.count()

    def spoiled(self, batch, *args):
        return prepare(self, batch | {"image": batch["image"] / (next(steps) < 2)}, *args)

    monkeypatch.setattr(glioseg.AugmentedBatch, "__call__", spoiled)
    with pytest.raises(InputError, match="finite in epoch 2"):
        glioseg.train(phantoms, tmp_path, **SLICE)
    assert len(history(tmp_path)) == 1
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path, "model.pt").values())


def test_renewed_statistics_that_overflow_are_never_saved(phantoms, tmp_path):
    with pytest.raises(InputError, match="finite in epoch 1"):
        glioseg.train(phantoms, tmp_path, **SLICE | {"batch_size": 4, "learning_rate": 1e25})
    assert not (tmp_path / "checkpoint.pt").exists()


def test_no_run_overwrites_another_or_a_shipped_bundle(data, tmp_path):
    run = glioseg.train(data, tmp_path / "run", **SLICE)
    before = weights(run)
    glioseg.train(data, run, **SLICE)
    with pytest.raises(InputError, match="differs is seed"):
        glioseg.train(data, run, **SLICE, seed=1)
    with locked(run), pytest.raises(InputError, match="Another run is writing"):
        glioseg.train(data, run, **SLICE)
    with pytest.raises(InputError, match="shipped"):
        glioseg.train(data, glioseg.find_bundle("brats_middle_slice"), **SLICE)
    shutil.copy(
        data / "phantom_001/phantom_001_seg.nii.gz", data / "phantom_000/phantom_000_seg.nii.gz"
    )
    with pytest.raises(InputError, match="differs is the cases"):
        glioseg.train(data, run, **SLICE)
    assert same_weights(before, weights(run))


def test_a_missing_sequence_and_mask_are_named_together_and_briefly(data, tmp_path):
    (data / "phantom_001/phantom_001_flair.nii.gz").unlink()
    (data / "phantom_002/phantom_002_seg.nii.gz").unlink()
    root = glioseg.find_bundle("brats_middle_slice")
    arguments = bundle_arguments(
        root, ["train.json"], dataset_dir=data, output_dir=tmp_path / "run"
    )
    result = python(*arguments, check=False)
    assert result.returncode == 1
    assert "phantom_001: no FLAIR scan" in result.stderr
    assert "phantom_002: it has no mask" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_unlabelled_cases_are_left_out_as_a_set_or_on_request(data, tmp_path):
    for name in "ab":
        save(data / f"new/{name}/flair.nii", voxels(scans_of(data / "phantom_000")["flair"]))
    glioseg.train(data, tmp_path / "one", **SLICE | {"epochs": 0})
    (data / "phantom_002/phantom_002_seg.nii.gz").unlink()
    run = glioseg.train(data, tmp_path / "two", **SLICE | {"epochs": 0}, skip_unlabelled="true")
    assert len(read(run / "split.json")["training"]) == 3


@pytest.mark.parametrize(
    ("setting", "finding"),
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"patch_size": 64}, "no setting 'patch_size'"),
        ({"epochs": "many"}, "epochs can't be 'many'"),
        ({"epochs": True}, "expected a number"),
        ({"sequences": "flare"}, "Did you mean flair"),
        ({"dataset_dir": 202101}, "./NAME"),
    ],
)
def test_a_bad_override_is_refused_through_monai(setting, finding):
    from monai.bundle import run

    config = glioseg.find_bundle("brats_middle_slice") / "configs/train.json"
    with pytest.raises(RuntimeError) as caught:
        run(config_file=str(config), logging_file=False, **setting)
    assert finding in str(caught.value.__cause__)


def test_overrides_and_overlays_reach_the_run_s_inference(phantoms, tmp_path):
    network = {"_target_": "AttentionUnet", "spatial_dims": 2, "in_channels": 2, "out_channels": 1}
    overlay = {"widths": [4, 8], "network_def": network | {"channels": "@widths", "strides": [2]}}
    (tmp_path / "overlay.json").write_text(json.dumps(overlay))
    run = glioseg.train(
        phantoms,
        tmp_path / "@run $1",
        overlays=[tmp_path / "overlay.json"],
        sequences="T2,T1",
        **SLICE,
    )
    assert type(Config.read(run, "inference", {})["network"]).__name__ == "AttentionUnet"
    assert glioseg.segment(**scans_of(phantoms / "phantom_000"), model=run).sequences == (
        "t1",
        "t2",
    )


def test_fine_tuning_starts_from_the_model_and_keeps_its_patients_out_of_validation(
    run, phantoms, tmp_path
):
    tuned = glioseg.train(phantoms, tmp_path, start_from=run, epochs=0, split_seed=1)
    assert same_weights(weights(tuned, "model.pt"), weights(run, "model.pt"))
    validated = {entry["patient"] for entry in read(tuned / "split.json")["validation"]}
    assert validated
    assert not validated & set(read(run / "models/provenance.json")["trained_on"])


def test_the_cache_follows_content_not_names(data, tmp_path):
    def cached(number):
        glioseg.train(
            data, tmp_path / str(number), **VOLUME | {"epochs": 0}, cache_dir=tmp_path / "cache"
        )
        return len(list((tmp_path / "cache").iterdir()))

    assert cached(0) == 5
    data = data.rename(tmp_path / "moved")
    assert cached(1) == 5
    case = read(tmp_path / "0/split.json")["training"][0]["case"]
    save(
        path := scans_of(data / case)["t2"],
        voxels(path) * 2,
        torch.diag(torch.tensor([-1.0, -1, 1, 1])).numpy(),
    )
    assert cached(2) == 6


def test_bfloat16_gradients_agree_with_float32():
    torch.manual_seed(0)
    network = FoldedUNet(3, 1, [8] * 6).to(memory_format=torch.channels_last)
    image, gradients = torch.randn(4, 3, 64, 64), []
    for precision in ("float32", "bfloat16"):
        with autocast(precision, image.device):
            logits = network(image)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits.float(), (image[:, :1] > 0).float()
        )
        gradients.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, network.parameters())])
        )
    assert 0.98 < torch.cosine_similarity(*gradients, dim=0) < 1


def test_a_run_s_label_scheme_is_not_carried_over_to_other_data(data, tmp_path):
    (data / "dataset.json").unlink()
    run = glioseg.train(data, tmp_path / "run", **SLICE | {"epochs": 0}, labels="brats2020")
    with pytest.raises(InputError, match="--labels"):
        glioseg.train(data, tmp_path / "tuned", start_from=run)
