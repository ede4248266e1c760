"""The learning rate's schedule."""

from collections.abc import Callable

import torch
from ignite.engine import Engine, Events

from glioseg.pipeline.progress import log

_WARM_UP_SHARE = 0.03


def warm_up_and_decay(done: float) -> float:
    """Return the learning rate's factor, once this share of the steps is done."""
    return min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))


class ScheduleHandler:
    """Sets the learning rate before each step, from the step's number alone.

    It leaves the rate to any of torch's schedulers that is built on the same optimiser.

    Args:
        optimizer: whose present rates are the full ones.
        schedule: maps the share of steps done to a factor; None keeps the rate constant.
        epochs: how many the schedule spans; it starts again after them. Federated learning runs
            a trainer for one round at a time, so the trainer's own `max_epochs` would not do.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        schedule: Callable[[float], float] | None,
        epochs: int,
    ) -> None:
        self.optimizer, self.schedule, self.epochs = optimizer, schedule, epochs
        self._rates = [group["lr"] for group in optimizer.param_groups]

    def attach(self, engine: Engine) -> None:
        """Set the rate before each of a trainer's steps, unless a scheduler does."""
        if self.schedule and "initial_lr" in self.optimizer.param_groups[0]:  # torch's mark
            log.info("The config's own scheduler sets the learning rate, in place of `schedule`.")
        elif self.schedule:
            engine.add_event_handler(Events.ITERATION_STARTED, self, self.schedule)

    def __call__(self, engine: Engine, schedule: Callable[[float], float]) -> None:
        steps = max(self.epochs, 1) * engine.state.epoch_length
        factor = schedule((engine.state.iteration - 0.5) % steps / steps)
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor
