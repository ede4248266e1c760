"""Timing engines that are built for the purpose, to turn a time budget into a number of steps."""

import statistics
import time
from itertools import pairwise
from typing import Any

from ignite.engine import Events
from monai.engines.utils import IterationEvents

_TIMED_STEPS = 8


def seconds_per_step(trainer: Any) -> float:
    """Run a trainer for a few steps, and return their median time."""
    ends = []

    def note_end() -> None:
        trainer.state.output["loss"].item()  # waits for a GPU
        ends.append(time.perf_counter())

    trainer.add_event_handler(IterationEvents.LOSS_COMPLETED, note_end)
    trainer.state.max_epochs, trainer.state.epoch_length = 1, _TIMED_STEPS
    trainer.run()
    return statistics.median(later - earlier for earlier, later in pairwise(ends))


def seconds_per_validation(validator: Any) -> float:
    """Run a validator on its first batch, and return that time scaled to all its batches."""
    if not (batches := validator.state.epoch_length):
        return 0
    validator.add_event_handler(Events.ITERATION_COMPLETED, lambda: validator.terminate())
    start = time.perf_counter()
    validator.run()
    return (time.perf_counter() - start) * batches
