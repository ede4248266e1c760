"""An epoch's row of figures, as the history, TensorBoard and the terminal show it."""

from collections.abc import Callable, Mapping
from typing import Any

from ignite.engine import Engine, Events
from monai.utils import is_scalar

Row = dict[str, float]

_SHOWN = ("training/loss", "validation/loss", "validation/dice_pooled", "validation/dice_mean")


def after_each_epoch(trainer: Engine, action: Callable[[Engine], None]) -> None:
    """Call `action` once every other handler is done with an epoch, whatever their order."""

    def register() -> None:
        if not trainer.has_event_handler(action, Events.EPOCH_COMPLETED):
            trainer.add_event_handler(Events.EPOCH_COMPLETED, action)

    trainer.add_event_handler(Events.STARTED, register)


def was_validated(trainer: Engine, validator: Any) -> bool:
    """Tell whether the validator's metrics are of the epoch that the trainer has just finished."""
    return validator is not None and validator.state.epoch == trainer.state.epoch


def epoch_row(trainer: Engine, validator: Any) -> Row:
    """Return `epoch`, and each number in the engines' metrics as `training/…` or `validation/…`."""
    row = {"epoch": trainer.state.epoch} | numbers_in(trainer.state.metrics, "training/")
    if was_validated(trainer, validator):
        row |= numbers_in(validator.state.metrics, "validation/")
    return row


def numbers_in(metrics: Mapping[str, Any], prefix: str = "") -> Row:
    """Return those of an engine's metrics that are one number, with a prefix on their names."""
    return {
        prefix + name: float(value)
        for name, value in metrics.items()
        if is_scalar(value) and not isinstance(value, str)
    }


def described(row: Row) -> str:
    """Return a row's main figures as one line of text."""
    by_dataset = [key for key in row if key.startswith("validation/dice_mean/")]
    figures = (f"{key} {row[key]:.3f}" for key in (*_SHOWN, *by_dataset) if key in row)
    return ", ".join([f"epoch {row['epoch']}", *figures])
