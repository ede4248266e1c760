"""Running a trainer and its validator so that the result is a whole run, whichever they are."""

from collections.abc import Sequence
from typing import Any

from ignite.engine import Events

from glioseg.pipeline.compute import wait_for_all
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.training.checkpoints import CheckpointHandler
from glioseg.pipeline.training.determinism import SeedHandler
from glioseg.pipeline.training.history import (
    Row,
    after_each_epoch,
    described,
    epoch_row,
    was_validated,
)
from glioseg.pipeline.training.monitor import TrainingMonitor
from glioseg.pipeline.training.objectives import KnownVoxelsLoss
from glioseg.pipeline.training.steps import replicated, require_fitting_samples
from glioseg.transforms.core.errors import unwrapped


class TrainingLoop:
    """MONAI engines, given whatever they lack of what every run needs.

    That is a seed, checkpoints, a guard against weights that are not finite, a loss that skips
    unknown voxels, and gradients that are shared among the processes.

    Args:
        handlers: those that are attached to the trainer already.
        output_dir, keep, seed: for the handlers that are missing from them.
    """

    def __init__(
        self,
        trainer: Any,
        validator: Any,
        handlers: Sequence[Any],
        output_dir: str,
        keep: str,
        seed: int,
    ) -> None:
        self.trainer, self.validator, self._handlers = trainer, validator, handlers
        self._attached(SeedHandler(seed))
        self._attached(TrainingMonitor())
        self.checkpoints = self._attached(CheckpointHandler(output_dir, validator, keep))
        self.checkpoints.schedulers = [
            handler.lr_scheduler for handler in handlers if hasattr(handler, "lr_scheduler")
        ]
        trainer.network = replicated(trainer.network)
        if not isinstance(trainer.loss_function, KnownVoxelsLoss):
            trainer.loss_function = KnownVoxelsLoss(trainer.loss_function)

    def prepare(self) -> None:
        """Let loaders that can do so read their cases now, so that a bad one costs no training."""
        for engine in (self.trainer, self.validator):
            if hasattr(engine.data_loader, "prepare"):
                engine.data_loader.prepare()
        require_fitting_samples(self.trainer)

    def run(self, steps_per_epoch: int, start: Row | None = None) -> Row:
        """Resume from any checkpoint, train to the end, and return the kept epoch's figures.

        Args:
            start: the history's row for the weights before the first step, if they were scored.
        """
        trainer, state = self.trainer, self.trainer.state
        state.epoch_length = steps_per_epoch
        self.checkpoints.resume(trainer)
        if start and not self.checkpoints.history:
            self.checkpoints.add(trainer, start)
        wait_for_all()
        if state.epoch >= state.max_epochs:
            self.checkpoints.finish(trainer)
            return self.checkpoints.kept_row
        if state.epoch:
            log.info("Resuming after epoch %d.", state.epoch)
        steps = state.max_epochs * steps_per_epoch
        with progress(None, steps, "Training", initial=state.iteration, unit="step") as bar:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update())
            trainer.add_event_handler(Events.EPOCH_COMPLETED(once=state.max_epochs), self._validate)
            after_each_epoch(trainer, self._log_epoch)
            with unwrapped():
                trainer.run()
        return self.checkpoints.kept_row

    def _attached[Handler](self, default: Handler) -> Handler:
        """Return the trainer's own handler of this kind, or else attach this one."""
        for handler in self._handlers:
            if isinstance(handler, type(default)):
                return handler
        default.attach(self.trainer)  # type: ignore[attr-defined]
        return default

    def _validate(self) -> None:
        if self.validator.state.epoch_length != 0 and not was_validated(
            self.trainer, self.validator
        ):
            self.validator.run(self.trainer.state.epoch)

    def _log_epoch(self, trainer: Any) -> None:
        if was_validated(trainer, self.validator):
            log.info("%s", described(epoch_row(trainer, self.validator)))
