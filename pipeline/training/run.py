"""The training job: claim the folder, plan the steps, resume, train and record."""

import shutil
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.folders import (
    PROVENANCE,
    WEIGHTS,
    read_provenance,
    require_outside_bundles,
)
from glioseg.pipeline.bundle.weights import load_weights
from glioseg.pipeline.cases.case import refuse
from glioseg.pipeline.cases.find import NO_DATA
from glioseg.pipeline.compute import gathered, rank, wait_for_all
from glioseg.pipeline.files import file_digest, locked, write_record
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.training.board import Board
from glioseg.pipeline.training.cache import RUN_CACHE
from glioseg.pipeline.training.checkpoints import Checkpoints
from glioseg.pipeline.training.folder import earlier_provenance, fingerprint, write_bundle
from glioseg.pipeline.training.trainer import Trainer
from glioseg.pipeline.training.validator import Validator
from glioseg.pipeline.versions import versions
from glioseg.transforms.core.errors import InputError


def train(config: Config) -> Path:
    """Train as the config says, or go on with the same run in its folder; return that folder."""
    folder = Path(config["output_dir"])
    require_outside_bundles(folder)
    torch.manual_seed(config["seed"])  # for the network's first weights
    trainer: Trainer = config["train::trainer"]
    validator: Validator = config["validate::evaluator"]
    _require_cases(config)
    identity = fingerprint(config)
    if start := config["init_from"]:
        load_weights(trainer.network, start, config["sequences"])
        identity["the starting weights"] = file_digest(Path(start) / WEIGHTS)[:16]
    with ExitStack() as stack:
        if rank() == 0:
            stack.enter_context(locked(folder))
        provenance = earlier_provenance(folder, identity)
        wait_for_all()
        if provenance and "kept" in provenance and (folder / WEIGHTS).exists():
            log.info("%s is finished, at %s", folder, _described(provenance["kept"]))
            return folder
        trainer.data_loader.prepare()
        validator.data_loader.prepare()
        provenance = provenance or _provenance(config, identity) | _plan(config, trainer, validator)
        if rank() == 0:
            write_record(folder / PROVENANCE, provenance)
            write_bundle(config, folder)
        trainer.state.max_epochs = provenance["epochs"]
        trainer.state.epoch_length = provenance["steps_per_epoch"]
        key = f"validation/{validator.state.key_metric_name}" if config["keep"] == "best" else None
        checkpoints = Checkpoints(folder, trainer, key)
        checkpoints.resume()
        wait_for_all()
        _run_epochs(trainer, validator, checkpoints, config["val_interval"])
        if rank() == 0:
            checkpoints.finish()
            write_record(folder / PROVENANCE, provenance | {"kept": checkpoints.kept_row})
            shutil.rmtree(folder / RUN_CACHE, ignore_errors=True)
            log.info("%s holds the weights of %s", folder, _described(checkpoints.kept_row))
    return folder


def _require_cases(config: Config) -> None:
    training, validation = (len(config[f"{side}::dataset"]) for side in ("train", "validate"))
    if not training and not config["dataset_dir"]:
        refuse([NO_DATA])
    if not training:
        raise InputError(
            f"All the cases in {config['dataset_dir']} are held out by their split. Add more, or "
            "give their sides in a manifest."
        )
    log.info("Training on %d cases and validating on %d.", training, validation)
    if not validation:
        log.warning("With no validation cases, the last epoch's weights are kept, unscored.")


def _provenance(config: Config, identity: dict[str, str]) -> dict[str, Any]:
    start = read_provenance(config["init_from"]) if config["init_from"] else {}
    patients = {
        use: {item["patient"] for item in config[f"{side}::dataset"].data if "patient" in item}
        | set(start.get(use, ()))
        for use, side in (("trained_on", "train"), ("chosen_on", "validate"))
    }
    return {
        "bundle": config.bundle,
        "sequences": config["sequences"],
        "trained_on": sorted(patients["trained_on"]),
        "chosen_on": sorted(patients["chosen_on"] - patients["trained_on"]),
        "versions": versions(),
        "fingerprint": identity,
    }


def _plan(config: Config, trainer: Trainer, validator: Validator) -> dict[str, int]:
    """Fix the number of steps. A time budget becomes one here, so a resumed run keeps it."""
    epochs, length = trainer.state.max_epochs, trainer.state.epoch_length
    if config["minutes"]:
        validation_s = validator.estimate_seconds() / (config["val_interval"] * length)
        step_s = max(gathered([trainer.seconds_per_step() + validation_s]))
        steps = max(int(60 * config["minutes"] / step_s), 1)
        epochs, length = max(round(steps / length), 1), min(steps, length)
        log.info("%g minutes allow %d epochs of %d steps.", config["minutes"], epochs, length)
    return {"epochs": epochs, "steps_per_epoch": length}


def _run_epochs(
    trainer: Trainer, validator: Validator, checkpoints: Checkpoints, val_interval: int
) -> None:
    state = trainer.state
    if state.epoch >= state.max_epochs:
        return
    if state.epoch:
        log.info("Resuming after epoch %d.", state.epoch)
    if state.max_epochs % val_interval:
        last = Events.EPOCH_COMPLETED(once=state.max_epochs)
        trainer.add_event_handler(last, lambda: validator.run(state.max_epochs))
    if rank():
        trainer.run()
        return
    began = time.monotonic() - (checkpoints.history[-1]["seconds"] if state.epoch else 0)
    steps = state.max_epochs * state.epoch_length
    bar = progress(None, steps, "Training", initial=state.iteration, unit="step")

    def record_epoch() -> None:
        validated = validator.state.epoch == state.epoch
        row = {"epoch": state.epoch, "seconds": round(time.monotonic() - began, 1)}
        row |= {f"training/{name}": value for name, value in state.metrics.items()}
        if validated:
            row |= {f"validation/{name}": value for name, value in validator.state.metrics.items()}
            log.info(_described(row))
        board.add(row, validator.examples if validated else ())
        checkpoints.add(row)

    with bar, closing(Board(checkpoints.folder / "tensorboard", state.epoch + 1)) as board:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update())
        trainer.add_event_handler(Events.EPOCH_COMPLETED, record_epoch)
        trainer.run()


def _described(row: dict[str, float]) -> str:
    shown = ("training/loss", "validation/loss", "validation/dice_pooled", "validation/dice_mean")
    return ", ".join(
        [f"epoch {row['epoch']}", *(f"{key} {row[key]:.3f}" for key in shown if key in row)]
    )
