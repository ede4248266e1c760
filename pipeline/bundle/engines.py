"""Building a training config's engines, whichever classes they are, and planning their steps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from monai.engines import Evaluator, Trainer

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.compute import choose_dtype, gathered
from glioseg.pipeline.progress import log
from glioseg.pipeline.training.budget import seconds_per_step, seconds_per_validation
from glioseg.pipeline.training.loop import TrainingLoop
from glioseg.pipeline.training.steps import bare
from glioseg.pipeline.weights import load_tensors, load_weights
from glioseg.transforms.core.errors import InputError, unwrapped

_DATA = ("train::dataloader", "validate::dataloader", "cohort")
_HANDLERS = "train::trainer::train_handlers"
_WITHOUT_HANDLERS: dict[str, Any] = {_HANDLERS: [], "validate::evaluator::val_handlers": []}


def build_engines(config: Config) -> TrainingLoop:
    """Return the trainer and the validator, with the network at its first weights."""
    torch.manual_seed(config["seed"])
    trainer = _engine(config, "train::trainer", Trainer)
    validator = _engine(config, "validate::evaluator", Evaluator)
    if start := config["init_from"]:
        load_weights(bare(trainer.network), start, config["sequences"])
    handlers = (_HANDLERS in config and config[_HANDLERS]) or ()
    return TrainingLoop(
        trainer, validator, handlers, config["output_dir"], config["keep"], config["seed"]
    )


def plan_steps(config: Config, engines: TrainingLoop) -> dict[str, int]:
    """Fix the number of steps. A time budget becomes one here, so a resumed run keeps it."""
    state = engines.trainer.state
    if not state.epoch_length:
        raise InputError("train::dataloader has no length. Set train::trainer::epoch_length.")
    epochs, length = state.max_epochs, state.epoch_length
    if minutes := config["minutes"]:
        trial = with_same_data(config, _WITHOUT_HANDLERS)
        step_s = seconds_per_step(trial["train::trainer"])
        step_s += seconds_per_validation(trial["validate::evaluator"]) / (
            config["val_interval"] * length
        )
        steps = max(int(60 * minutes / max(gathered([step_s]))), 1)
        epochs, length = max(round(steps / length), 1), min(steps, length)
        log.info("%g minutes allow %d epochs of %d steps.", minutes, epochs, length)
    return {"epochs": epochs, "steps_per_epoch": length}


def validated_with(config: Config, weights: Path) -> Any:
    """Validate other weights as the config would, without its handlers; return the final state.

    The state has `metrics` and `case_scores`, whichever evaluator the config names.
    """
    loader = "validate::evaluator::val_data_loader"
    changes = {loader: config[loader], "validate::evaluator::val_handlers": []}
    # `auto` would run some weights in 8 bits and others not, which would spoil a comparison.
    dtype = choose_dtype(config["precision"], config["torch_device"])
    own = config.changed(changes | {"precision": str(dtype).removeprefix("torch.")})
    validator = own["validate::evaluator"]
    own["validate::metrics"].attach(validator, "loss")
    bare(validator.network).load_state_dict(load_tensors(weights))
    with unwrapped():
        validator.run()
    return validator.state


def with_same_data(config: Config, changes: Mapping[str, Any]) -> Config:
    """Return a changed config that shares this one's loaders, and so reads no case again."""
    used = config.definitions(["train::trainer", "validate::evaluator"])
    return config.changed({id_: config[id_] for id_ in _DATA if id_ in used} | dict(changes))


def _engine(config: Config, id_: str, kind: type) -> Any:
    if not isinstance(engine := config[id_], kind):
        raise InputError(f"{id_} must be a MONAI {kind.__name__}, not {type(engine).__name__}.")
    return engine
