"""Each id of train.json and evaluate.json takes effect, and MONAI's own parts can stand in."""

import json
import shutil

import pandas as pd
import pytest
import torch
from monai import bundle

import glioseg
from glioseg import InputError
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.jobs import run_job
from glioseg.pipeline.phantoms import write_phantoms
from glioseg.pipeline.training.checkpoints import CheckpointHandler
from tests.helpers import read, same_weights, scans_of, voxels, weights

TINY = {"bundle": "brats_middle_slice", "features": [4] * 6, "image_size": 32, "batch_size": 2}
TINY |= {"epochs": 2, "learning_rate": 0.03, "precision": "float32"}
BOTH = ["image", "label"]


def part(target, **arguments):
    return {"_target_": target, **arguments}


def compose(*steps):
    return part("Compose", transforms=list(steps))


def expression(code):
    return f"${code}"


PAIR = expression("monai.handlers.from_engine(['pred', 'label'])")
MEAN_DICE = part("MeanDice", output_transform=PAIR)
THRESHOLD = compose(part("AsDiscreted", keys="pred", threshold=0.0))
NORMALISED = compose("@preprocessing", part("NormalizeIntensityd", keys="image"))
FLIPPED = compose("@preprocessing", part("RandFlipd", keys=BOTH, prob=0.5))
HALVING = part("torch.optim.lr_scheduler.StepLR", optimizer="@optimizer", step_size=1, gamma=0.5)
VALIDATION = part("ValidationHandler", validator="@validate::evaluator", interval=1)
SCHEDULE = part("glioseg.warm_up_and_decay", _mode_="callable")
STOCK_TRAINER = part(
    "SupervisedTrainer",
    device="@device",
    max_epochs="@epochs",
    train_data_loader="@train::dataloader",
    network="@network",
    optimizer="@optimizer",
    loss_function="@loss",
)
STOCK_EVALUATOR = part(
    "SupervisedEvaluator",
    device="@device",
    val_data_loader="@validate::dataloader",
    network="@network",
    postprocessing=THRESHOLD,
    key_val_metric={"val_dice": MEAN_DICE},
)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("small"), 6, (48, 56, 40))


@pytest.fixture
def train(small, tmp_path):
    def train(name="run", **changes):
        return glioseg.train(small, tmp_path / name, **TINY | changes)

    return train


@pytest.fixture(scope="module")
def plain(small, tmp_path_factory):
    return glioseg.train(small, tmp_path_factory.mktemp("plain"), **TINY)


def history(run):
    return pd.read_csv(run / "history.csv").drop(columns="seconds")


@pytest.mark.parametrize(
    ("id_", "value"),
    {
        "network_def": part("UNet", spatial_dims=2, in_channels=1, out_channels=1)
        | {"channels": [2, 4], "strides": [2]},
        "network": expression("@network_def.apply(monai.networks.utils.normal_init)"),
        "preprocessing": part("glioseg.middle_slice_preprocessing", size=48),
        "loss": part("DiceLoss", sigmoid=True),
        "optimizer": part("torch.optim.SGD", params=expression("@network.parameters()"), lr=0.1),
        "schedule": SCHEDULE,
        "augmentation": part("RandFlipd", keys=BOTH, prob=1.0, spatial_axis=1),
        "train::preprocessing": FLIPPED,
        "train::dataset": part("CacheDataset", transform=NORMALISED, progress=False)
        | {"data": expression("@cohort.items('training')")},
        "train::dataloader": part("DataLoader", dataset="@train::dataset", batch_size=3),
        "train::inferer": expression("lambda image, network: 2 * network(image)"),
        "train::trainer::max_epochs": 1,
        "train::trainer::accumulation_steps": 2,
        "train::handlers": [part("LrScheduleHandler", lr_scheduler=HALVING), VALIDATION],
    }.items(),
)
def test_an_id_of_training_changes_the_weights(id_, value, train, plain):
    assert not same_weights(weights(train(**{id_: value})), weights(plain))


@pytest.mark.parametrize(
    ("id_", "value"),
    {
        "inferer": part("SlidingWindowInferer", roi_size=[48, 48]),
        "validate::inferer": expression("lambda image, network: -network(image)"),
        "validate::preprocessing": NORMALISED,
        "validate::dataset::data": expression("@cohort.items('validation')[:1]"),
        "validate::dataloader": part("DataLoader", dataset="@validate::dataset", batch_size=1)
        | {"sampler": [0]},
        "validate::postprocessing": compose(part("AsDiscreted", keys="pred", threshold=-99)),
        "validate::key_metric": {"stock": MEAN_DICE},
        "validate::additional_metrics": {"stock": MEAN_DICE},
        "validate::evaluator": STOCK_EVALUATOR,
        "train::key_metric": {"stock": part("MeanSquaredError", output_transform=PAIR)},
    }.items(),
)
def test_an_id_of_validation_changes_the_figures_alone(id_, value, train, plain):
    run = train(**{id_: value})
    assert same_weights(weights(run), weights(plain))
    assert not history(run).equals(history(plain))


def test_training_s_postprocessing_reaches_its_metric(train):
    everything = compose(part("AsDiscreted", keys="pred", threshold=-99))
    recall = part("ConfusionMatrix", metric_name="sensitivity", output_transform=PAIR)
    run = train(**{"train::postprocessing": everything, "train::key_metric": {"recall": recall}})
    assert history(run)["training/recall"].tolist() == [1, 1]


def test_a_stock_trainer_without_our_handlers_still_gives_a_whole_run(train, plain, small):
    run = train(**{"train::trainer": STOCK_TRAINER})
    assert history(run)["training/loss"].tolist() == pytest.approx(
        history(plain)["training/loss"].tolist(), rel=1e-3
    )
    assert "validation/dice_pooled" in read(run / "models/provenance.json")["kept"]
    assert glioseg.segment(**scans_of(small / "phantom_000"), model=run).mask.shape == (48, 56, 1)


def test_stock_handlers_run_beside_ours(small, tmp_path):
    loss = expression("monai.handlers.from_engine(['loss'], first=True)")
    saver = part("CheckpointSaver", save_dir="@output_dir", save_dict={"model": "@network"})
    overlay = {
        "+train::handlers": [
            part("StatsHandler"),
            part("TensorBoardStatsHandler", log_dir="@output_dir", output_transform=loss),
        ],
        "validate::handlers": [saver | {"save_key_metric": True, "key_metric_filename": "top.pt"}],
    }
    (path := tmp_path / "stock.json").write_text(json.dumps(overlay))
    run = glioseg.train(small, tmp_path / "run", overlays=[path], **TINY)
    assert list(run.glob("events.out.tfevents.*"))
    assert same_weights(torch.load(run / "top.pt"), weights(run, "model.pt"))


def test_a_stock_scheduler_displaces_our_schedule_and_resumes(small, tmp_path, monkeypatch):
    overlay = {"+train::handlers": [part("LrScheduleHandler", lr_scheduler=HALVING)]}
    (path := tmp_path / "halving.json").write_text(json.dumps(overlay | {"schedule": SCHEDULE}))
    save = CheckpointHandler._save

    def save_and_stop(handler, trainer):
        save(handler, trainer)
        raise KeyboardInterrupt

    settings = TINY | {"epochs": 3, "overlays": [path]}
    monkeypatch.setattr(CheckpointHandler, "_save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        glioseg.train(small, tmp_path / "run", **settings)
    monkeypatch.undo()
    run = glioseg.train(small, tmp_path / "run", **settings)
    assert history(run)["training/learning_rate"].tolist() == [0.03, 0.015, 0.0075]


def test_initialize_and_finalize_are_evaluated(train, tmp_path):
    steps = ("initialize", "finalize")
    touch = "open(@output_dir + '_{}', 'w').close()"
    train(epochs=0, **{step: [expression(touch.format(step))] for step in steps})
    assert all((tmp_path / f"run_{step}").exists() for step in steps)


def test_the_key_metric_chooses_the_kept_epoch(train):
    run = train(epochs=4, **{"validate::key_metric": {"loss": "@validate::metrics"}})
    kept = read(run / "models/provenance.json")["kept"]
    assert kept["validation/loss"] == pytest.approx(history(run)["validation/loss"].min())


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"validate::key_metric": {"dice_maen": "@validate::metrics"}}, "Did you mean dice_mean"),
        ({"validate::key_metric": "dice_mean"}, "validate::key_metric must be a dictionary"),
        ({"validate::key_metric": None}, "no key metric"),
        ({"train::handler": []}, "Did you mean train::handlers"),
        ({"train::trainer": STOCK_TRAINER, "train::inferer": part("SimpleInferer")}, "no effect"),
        ({"train::dataloader": part("DataLoader", dataset=[])}, "from @train::dataset"),
        ({"loss": torch.nn.BCEWithLogitsLoss()}, "loss holds a Python object"),
        (
            {
                "bundle": "brats_multiclass",
                "train::dataloader": part("DataLoader", dataset="@train::dataset", batch_size=2),
            },
            "train::dataloader gives 3D samples",
        ),
        ({"network_def": part("SegResNet")}, "network_def is a 3D network"),
        (
            {"bundle": "brats_multiclass", "train::preprocessing": FLIPPED},
            "random RandFlipd, which the cache of volumes would freeze",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(changes, finding, train):
    with pytest.raises(InputError, match=finding):
        train(**changes)


def test_a_setting_that_nothing_uses_is_warned_of(train, monkeypatch):
    warnings = []
    monkeypatch.setattr(glioseg.pipeline.progress.log, "warning", lambda *a: warnings.append(a))
    train(epochs=0, optimizer=part("torch.optim.SGD", params=expression("@network.parameters()")))
    assert [name for _, name in warnings] == ["learning_rate"]


def test_a_random_transform_draws_anew_in_every_epoch(small):
    noisy = compose("@preprocessing", part("RandGaussianNoised", keys="image", prob=1.0))
    settings = {"dataset_dir": small, "train::preprocessing": noisy}
    config = Config.read(glioseg.find_bundle("brats_middle_slice"), "train", settings)
    sums = {
        side: [next(iter(config[f"{side}::dataloader"]))["image"].sum() for _ in range(2)]
        for side in ("train", "validate")
    }
    assert abs(sums["train"][0] - sums["train"][1]) > 0.1
    assert sums["validate"][0] == sums["validate"][1]


def test_training_s_fixed_preprocessing_reaches_validation_and_inference(train, small):
    steps = [
        part("RandFlipd", keys=BOTH, prob=1.0),
        part("ShiftIntensityd", keys="image", offset=7),
    ]
    own = compose("@preprocessing", *steps, part("Flipd", keys=BOTH, spatial_axis=0))
    run = train(epochs=0, **{"train::preprocessing": own})
    item = {"flair": str(scans_of(small / "phantom_000")["flair"])}
    usual = glioseg.middle_slice_preprocessing(size=32)(item)["image"]
    for job, id_ in (("inference", "preprocessing"), ("train", "validate::preprocessing")):
        assert torch.allclose(Config.read(run, job, {})[id_](item)["image"], usual.flip(1) + 7)
    undone = train("undone", bundle=run, epochs=0, **{"train::preprocessing": "@preprocessing"})
    assert torch.equal(Config.read(undone, "inference", {})["preprocessing"](item)["image"], usual)


def test_a_run_records_the_user_s_own_items(small, tmp_path):
    items = [
        {"image": str(scans_of(folder)["flair"]), "label": str(next(folder.glob("*seg*")))}
        for folder in sorted(small.glob("phantom_*"))[:5]
    ]
    run = glioseg.train(small, tmp_path / "run", **TINY | {"train::dataset::data": items})
    patients = [f"phantom_00{number}" for number in range(5)]
    split = read(run / "split.json")
    assert read(run / "models/provenance.json")["trained_on"] == patients
    assert [entry["patient"] for entry in split["training"]] == patients
    assert not {entry["patient"] for entry in split["validation"]} & set(patients)
    assert [case.id for case in Config.read(run, "evaluate", {"dataset_dir": small})["cases"]] == [
        "phantom_005"
    ]
    assert glioseg.train(small, run, **TINY | {"train::dataset::data": items}) == run
    assert str(small) not in (run / "configs/train.json").read_text()


@pytest.mark.parametrize(
    "changes",
    [
        {"image_size": 32},
        {"network": expression("torch.nn.Threshold(0.1, -9)")},  # takes all the brain for tumour
        {"validate::inferer": expression("lambda image, network: -network(image)")},
    ],
)
def test_evaluation_scores_one_model_whatever_is_overridden(changes, slice_run, tmp_path):
    settings = {"output_dir": tmp_path, "report": False} | changes
    dice = run_job(Config.read(slice_run, "evaluate", settings)).scores["dice"].mean()
    assert dice == pytest.approx(read(tmp_path / "metrics.json")["dice_mean"], abs=0.06)
    assert dice < read(slice_run / "models/provenance.json")["kept"]["validation/dice_mean"] - 0.1


def test_the_segresnet_overlay_trains_segments_and_scores(small, tmp_path):
    settings = {"epochs": 2, "patch_size": 32, "batch_size": 2, "network_def::init_filters": 8}
    run = glioseg.train(small, tmp_path / "run", overlays=["segresnet.json"], **settings)
    assert history(run)["training/learning_rate"].tolist() == pytest.approx([1e-4, 5e-5])
    image = read(run / "configs/metadata.json")["network_data_format"]["inputs"]["image"]
    assert (image["num_channels"], len(image["spatial_shape"])) == (4, 3)
    scores = run_job(Config.read(run, "evaluate", {"output_dir": tmp_path / "scores"})).scores
    assert scores["region"].tolist() == ["WT", "TC", "ET"]
    mask = glioseg.segment(**scans_of(small / scores["case"][0]), model=run).mask
    assert (voxels(mask) == voxels(next(tmp_path.glob("scores/masks/*.nii.gz")))).all()
    assert (tmp_path / "scores/report.html").exists()


@pytest.mark.parametrize("through_monai", [False, True])
def test_paths_stay_text(through_monai, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(small, "Study #7/scans")
    settings = {key: value for key, value in TINY.items() if key != "bundle"}
    if through_monai:
        paths = {"dataset_dir": "Study #7/scans", "logging_file": False}
        config = glioseg.find_bundle("brats_middle_slice") / "configs/train.json"
        bundle.run(config_file=str(config), output_dir="run#1", **paths | settings)
        paths |= {"bundle_root": "run#1", "output_dir": "Study #7/masks", "report": False}
        bundle.run(config_file="run#1/configs/inference.json", **paths)
    else:
        glioseg.train("Study #7/scans", "run#1", **TINY)
        glioseg.segment_cases("Study #7/scans", "Study #7/masks", model="run#1", report=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Study #7", "run#1"]
    assert len(list(tmp_path.glob("Study #7/masks/*.nii.gz"))) == 6
