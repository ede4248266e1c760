import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import glioseg
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.splits import fold_cases
from glioseg.pipeline.studies import plans, results, tables
from glioseg.pipeline.studies.trials import Trial
from glioseg.pipeline.training.loop import TrainingLoop
from tests.helpers import QUICK, TORCHRUN, python, read, same_weights, save, voxels, weights

SMALL = QUICK["brats_middle_slice"] | {"image_size": 32, "device": "cpu"}


def flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def test_the_sequence_study_goes_on_and_never_repeats_a_run(data, tmp_path, monkeypatch):
    out, t2 = tmp_path / "out", data / "phantom_000/phantom_000_t2.nii.gz"
    train, trained = TrainingLoop.run, []

    def interrupted_at_the_third(loop, *args):
        trained.append(loop)
        if len(trained) == 3:
            raise KeyboardInterrupt
        return train(loop, *args)

    monkeypatch.setattr(TrainingLoop, "run", interrupted_at_the_third)
    command = ["study", "sequences", str(data), "-o", str(out), *flags(SMALL)]
    assert main(command) == 130
    assert main(command) == 0
    assert len(trained) == 5
    runs = pd.read_csv(out / "sequences.csv")
    assert runs["value"].tolist() == ["flair", "t1", "t1ce", "t2"]
    for row in runs.itertuples():
        folder = out / "runs" / row.run
        last = pd.read_csv(folder / "history.csv").iloc[-1]
        assert read(folder / "configs/inference.json")["sequences"] == [row.value]
        assert row.dice_mean == pytest.approx(last["validation/dice_mean"], abs=1e-5)
        assert row.accuracy == pytest.approx(last["validation/accuracy"], abs=1e-5)
        events = EventAccumulator(str(out / "hparams" / row.run)).Reload()
        assert row.value.encode() in b"".join(events.PluginTagToContent("hparams").values())
    assert "Rank by accuracy" in (out / "sequences.md").read_text()
    for name in ("curves", "sequences", "montage", "tumour"):
        pixels = np.asarray(Image.open(out / f"figures/sequences_{name}.png"), int)
        assert pixels.std() > 10
    assert (pixels[..., 0] - pixels[..., 2] > 100).any()

    t2.unlink()
    with pytest.raises(InputError, match=r"sequences-t2_seed-0: phantom_000: no T2"):
        glioseg.study("sequences", data, tmp_path / "partial", **SMALL | {"epochs": 1})
    assert len(pd.read_csv(tmp_path / "partial/sequences.csv")) == 3


def test_the_ablation_has_the_paper_s_settings_and_one_baseline():
    base = Config.read(glioseg.find_bundle("brats_middle_slice"), "train", {})
    variants = plans.grid_variants(plans.ablation_grid(base), base)
    assert sorted(f"{v.setting} {v.value}" for v in variants) == [
        *("baseline ", "batch_size 128", "batch_size 16", "batch_size 64"),
        *("dropout 0.2", "dropout 0.5", "dropout 0.8", "epochs 100", "epochs 150"),
        *("learning_rate 0.0001", "learning_rate 0.01", "loss_name categorical"),
        *("optimizer_name adamax", "optimizer_name nadam", "optimizer_name sgd"),
    ]
    assert len(plans.grid_variants({"dropout": [0, 0.5], "epochs": [1, 2, 3]}, base, True)) == 6


def test_every_loss_and_optimiser_changes_the_run(phantoms, tmp_path):
    varied = ["--vary=optimizer_name=adam,nadam,adamax,sgd", "--vary=loss_name=categorical,dice"]
    assert (
        main(["study", "ablation", str(phantoms), "-o", str(tmp_path), *varied, *flags(SMALL)]) == 0
    )
    assert pd.read_csv(tmp_path / "ablation.csv")["loss"].nunique() == 6
    assert len(weights(tmp_path / "runs/loss_name-categorical_seed-0")["final_conv.bias"]) == 2


@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ({"grid": {"dropuot": [0.1]}}, "Did you mean dropout"),
        ({"grid": {"dropout": [0.1, 3]}}, "dropout can't be 3"),
        ({"grid": {"dropout": 0.1}}, "Give a list"),
        ({"grid": {"seed": [1, 2]}}, "--seeds"),
        ({"grid": {"epochs": [0]}}, "one epoch or more"),
        ({"grid": {name: list(range(1, 12)) for name in "abc"}, "cross": True}, "over 1000"),
    ],
)
def test_a_bad_grid_is_refused_before_any_training(options, finding, phantoms, tmp_path):
    with pytest.raises(InputError, match=finding):
        glioseg.study("ablation", phantoms, tmp_path, **options)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("name", ["folds.csv", "summary.csv"])
def test_a_study_replaces_no_file_of_the_user_s(name, phantoms, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"already holds {name}"):
        glioseg.study("folds", phantoms, tmp_path)


def test_folds_keep_a_patient_together_and_deal_the_grades():
    cases = [
        Case(f"{n}-{visit}", declared_patient=f"p{n}", grade="LGG" if n < 3 else "HGG")
        for n in range(9)
        for visit in "ab"
    ]
    folds = fold_cases(cases, 3)
    assert sorted(c.id for fold in folds for c in fold["validation"]) == [c.id for c in cases]
    for fold in folds:
        assert not {c.patient for c in fold["training"]} & {c.patient for c in fold["validation"]}
        assert [c.grade for c in fold["validation"]].count("LGG") == 2
    with pytest.raises(InputError, match="9 patients can't make 10 folds"):
        fold_cases(cases, 10)


@pytest.mark.parametrize("bundle", ["brats_whole_volume", "brats_multiclass"])
def test_folds_of_a_volume_bundle_give_out_of_fold_scores_and_an_ensemble(
    bundle, phantoms, tmp_path
):
    settings = QUICK[bundle] | {"bundle": bundle, "epochs": 1}
    result = glioseg.study("folds", phantoms, tmp_path, folds=2, **settings)
    assert result.table["patients"].tolist() == [3, 3, 6]
    assert "best_epoch" not in result.runs
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores.groupby("region")["hd95_mm"].count().to_dict() == {"ET": 6, "TC": 6, "WT": 6}
    for run in (tmp_path / "runs").iterdir():
        made = {path.name: path.read_bytes() for path in run.glob("masks/*.nii.gz")}
        trained_on = read(run / "models/provenance.json")["trained_on"]
        assert len(made) == 3
        assert not {f"{patient}.nii.gz" for patient in trained_on} & set(made)
        assert made == {name: (tmp_path / "masks" / name).read_bytes() for name in made}
    glioseg.segment_cases(phantoms / "phantom_000", tmp_path / "new", model=tmp_path)
    assert "by fold-1of2_seed-0, fold-2of2_seed-0." in (tmp_path / "new/report.html").read_text()
    assert len(set(read(tmp_path / "new/run.json")["model"]["weights_sha256"])) == 2


def test_other_folds_replace_the_masks_but_lose_no_edit(phantoms, tmp_path):
    settings = QUICK["brats_multiclass"] | {"epochs": 1, "folds": 2}
    glioseg.study("folds", phantoms, tmp_path, **settings)
    edited, *others = sorted(tmp_path.glob("masks/*.nii.gz"))
    truth = nib.load(phantoms / "phantom_000/phantom_000_seg.nii.gz")
    save(edited, voxels(truth), truth.affine)
    before = [path.read_bytes() for path in others]
    (tmp_path / "folds.md").write_text("My notes")
    glioseg.study("folds", phantoms, tmp_path, seeds=[1], **settings)
    made = [next(tmp_path.glob(f"runs/*seed-1/masks/{path.name}")).read_bytes() for path in others]
    assert [path.read_bytes() for path in others] == made != before
    assert np.array_equal(voxels(edited), voxels(truth))
    assert (tmp_path / "earlier_tables/folds_1.md").read_text() == "My notes"
    assert "Ranks" not in (tmp_path / "folds.md").read_text()


def test_folds_from_a_model_never_hold_out_its_patients(slice_run, phantoms, tmp_path):
    arguments = ["--from", slice_run, "--folds=2", "--epochs=1", "-o", tmp_path]
    assert main(["study", "folds", *map(str, [phantoms, *arguments])]) == 0
    start = read(slice_run / "models/provenance.json")
    held_out = [read(path)["patients"] for path in tmp_path.glob("runs/*/validation.json")]
    assert sorted(patient for fold in held_out for patient in fold) == start["chosen_on"]
    (tmp_path / "ensemble.json").unlink()
    with pytest.raises(InputError, match="not a finished cross-validation"):
        glioseg.segment(flair=next(phantoms.glob("*/*flair*")), model=tmp_path)


def test_two_ranks_share_the_runs_and_get_one_process_s_weights(phantoms, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    command = ["-m", "glioseg", "study", "folds", phantoms, "--folds=3", *flags(SMALL)]
    python(*TORCHRUN, *command, "-o", tmp_path / "two")
    shutil.copytree(tmp_path / "two", tmp_path / "one")
    shutil.rmtree(tmp_path / "one/runs/fold-2of3_seed-0")
    python(*command, "-o", tmp_path / "one")
    assert same_weights(*(weights(tmp_path / n / "runs/fold-2of3_seed-0") for n in ("one", "two")))
    assert (tmp_path / "one/folds.md").read_text() == (tmp_path / "two/folds.md").read_text()


def test_figures_pool_patients_and_average_seeds(tmp_path):
    def trial(seed, hits):
        counts = [[[hits, 0, 90, 10 - hits]], [[0, 10, 90, 0]]]
        last = {"epoch": 1, "loss": 0, "counts": counts}
        made = Trial(plans.Variant("name", "<b>|", {}), seed, tmp_path)
        made.__dict__["validation"] = {"patients": ["a", "b"], "last": last}
        return made

    table = results.by_variant([trial(0, 10), trial(1, 0)], pool=False)
    row = table.iloc[0]
    assert row["dice_pooled"] == pytest.approx((20 / 30 + 0) / 2)
    assert row["dice_pooled_sd"] == pytest.approx(np.std([20 / 30, 0], ddof=1))
    assert (row["dice_mean"], row["dice_mean_low"], row["dice_mean_high"]) == (0.25, 0, 0.5)
    assert r"| \<b\>\| |" in tables.markdown(table, [0, 1])
