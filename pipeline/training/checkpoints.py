"""Keeping a run's state and its best weights on disk, and taking them up again."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from glioseg.pipeline.compute import rank
from glioseg.pipeline.files import FORMAT_VERSION, require_known_format, write_csv
from glioseg.pipeline.model_folders import FINAL_WEIGHTS, WEIGHTS
from glioseg.pipeline.progress import log
from glioseg.pipeline.training.history import Row, after_each_epoch, epoch_row, was_validated
from glioseg.pipeline.training.steps import bare
from glioseg.pipeline.weights import load_tensors, save_tensors, weights_of
from glioseg.transforms.core.errors import InputError

CHECKPOINT, HISTORY = "checkpoint.pt", "history.csv"
_WORK_PER_SAVE = 20  # saving takes at most a twentieth of the time


class CheckpointHandler:
    """Writes checkpoint.pt, which holds all that resuming needs, with the weights and history.csv.

    Unlike MONAI's CheckpointSaver, it never leaves half a file, and never replaces what another
    run wrote: in a folder with a checkpoint or weights, it writes only after `resume`.

    Args:
        output_dir: the run's folder.
        validator: the evaluator whose metrics go in the history.
        keep: which weights go in models/model.pt: the `last`, or the `best` by its key metric.

    Attributes:
        history: a row for each epoch.
        schedulers: learning-rate schedulers whose state is saved and restored too.
    """

    def __init__(self, output_dir: str, validator: Any = None, keep: str = "last") -> None:
        self.folder, self.validator, self.keep = Path(output_dir), validator, keep
        self.history: list[Row] = []
        self.schedulers: list[Any] = []
        self._kept: dict[str, torch.Tensor] = {}
        self._scaler_state: dict[str, Any] = {}
        self._may_write = False
        self._began = self._next_save = 0.0

    def attach(self, engine: Any) -> None:
        """Save after a trainer's epochs, and at its end."""
        engine.add_event_handler(Events.STARTED, self._start)
        after_each_epoch(engine, self._add_epoch)
        engine.add_event_handler(Events.COMPLETED, self.finish)

    @property
    def kept_row(self) -> Row:
        """Return the history's row for the weights in models/model.pt."""
        key, best = self._key, None
        for row in self.history:
            is_scored = math.isfinite(row.get(key, math.nan))
            if is_scored and (not best or self.validator.metric_cmp_fn(row[key], best[key])):
                best = row
        return best or (self.history[-1] if self.history else {"epoch": 0})

    def resume(self, trainer: Any) -> None:
        """Take the folder as this run's own, and restore the trainer from any checkpoint there."""
        self._may_write = True
        if not (path := self.folder / CHECKPOINT).exists():
            return
        checkpoint = load_tensors(path)
        require_known_format(checkpoint, path)
        saved, self.history, self._kept = (checkpoint[k] for k in ("trainer", "history", "kept"))
        bare(trainer.network).load_state_dict(saved["network"])
        trainer.optimizer.load_state_dict(saved["optimizer"])
        for scheduler, state in zip(self.schedulers, saved.get("schedulers", ()), strict=False):
            scheduler.load_state_dict(state)
        self._scaler_state = saved["scaler"]
        trainer.state.epoch = saved["epoch"]
        trainer.state.iteration = saved["epoch"] * trainer.state.epoch_length

    def add(self, trainer: Any, row: Row) -> None:
        """Put a row in the history, and hold on to the network's weights if they are to be kept."""
        self.history.append(row)
        if self.kept_row is row:
            self._kept = weights_of(bare(trainer.network))

    def finish(self, trainer: Any) -> None:
        """Save everything, and the last weights as models/model_final.pt."""
        if self._may_write and rank() == 0:
            self._save(trainer)
            save_tensors(self.folder / FINAL_WEIGHTS, weights_of(bare(trainer.network)))

    @property
    def _key(self) -> str:
        """Return the column that the best epoch is chosen by, or nothing to keep the last."""
        is_chosen = self.keep == "best" and self.validator
        return f"validation/{self.validator.state.key_metric_name}" if is_chosen else ""

    def _start(self, trainer: Any) -> None:
        self._began = time.monotonic() - (self.history[-1]["seconds"] if self.history else 0)
        if trainer.scaler and self._scaler_state:  # MONAI makes a new one for each run
            trainer.scaler.load_state_dict(self._scaler_state)
        self._may_write |= not any((self.folder / n).exists() for n in (CHECKPOINT, WEIGHTS))
        if not self._may_write:
            log.warning("%s holds another run, so this one saves no checkpoints.", self.folder)

    def _add_epoch(self, trainer: Any) -> None:
        row = {"epoch": trainer.state.epoch, "seconds": round(time.monotonic() - self._began, 1)}
        row |= epoch_row(trainer, self.validator)
        if self._key and self._key not in row and was_validated(trainer, self.validator):
            raise InputError(
                "`keep` is best, but validate::evaluator has no key metric that is one number. "
                "Give it one as key_val_metric, or set keep to last."
            )
        self.add(trainer, row)
        if self._may_write and rank() == 0 and time.monotonic() >= self._next_save:
            self._save(trainer)

    def _save(self, trainer: Any) -> None:
        start, network = time.monotonic(), bare(trainer.network)
        state = {
            "epoch": trainer.state.epoch,
            "network": network.state_dict(),
            "optimizer": trainer.optimizer.state_dict(),
            "scaler": trainer.scaler.state_dict() if trainer.scaler else {},
            "schedulers": [scheduler.state_dict() for scheduler in self.schedulers],
        }
        kept = self._kept or weights_of(network)
        content = {"trainer": state, "history": self.history, "kept": kept}
        save_tensors(self.folder / CHECKPOINT, {"format_version": FORMAT_VERSION, **content})
        save_tensors(self.folder / WEIGHTS, kept)
        columns = {column: None for row in self.history for column in row}
        write_csv(self.folder / HISTORY, self.history, columns)
        self._next_save = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - start)
