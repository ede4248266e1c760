"""Keeping a run's state and its best weights on disk, and taking them up again."""

import time
from pathlib import Path

from glioseg.pipeline.bundle.folders import WEIGHTS
from glioseg.pipeline.bundle.weights import load_tensors, save_tensors, weights_of
from glioseg.pipeline.files import FORMAT_VERSION, require_known_format, write_csv
from glioseg.pipeline.training.trainer import Trainer

FINAL_WEIGHTS = Path("models/model_final.pt")
_WORK_PER_SAVE = 20  # saving takes at most a twentieth of the time


class Checkpoints:
    """checkpoint.pt holds everything; the weights and history.csv are written from it.

    Args:
        key: the column whose highest value marks the weights to keep; None keeps the last.
    """

    def __init__(self, folder: Path, trainer: Trainer, key: str | None) -> None:
        self.folder, self.trainer, self.key = folder, trainer, key
        self.history: list[dict[str, float]] = []
        self._kept = weights_of(trainer.network)
        self._next_save = 0.0

    @property
    def kept_row(self) -> dict[str, float]:
        """Return the history's row for the weights in models/model.pt."""
        scored = [row for row in self.history if self.key in row]
        if self.key and scored:
            return max(scored, key=lambda row: row[str(self.key)])
        return self.history[-1] if self.history else {"epoch": 0}

    def resume(self) -> None:
        if (path := self.folder / "checkpoint.pt").exists():
            checkpoint = load_tensors(path)
            require_known_format(checkpoint, path)
            self.trainer.restore(checkpoint["trainer"])
            self.history, self._kept = checkpoint["history"], checkpoint["kept"]

    def add(self, row: dict[str, float]) -> None:
        self.history.append(row)
        if self.kept_row is row:
            self._kept = weights_of(self.trainer.network)
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        start = time.monotonic()
        state = {"trainer": self.trainer.snapshot(), "history": self.history, "kept": self._kept}
        save_tensors(self.folder / "checkpoint.pt", {"format_version": FORMAT_VERSION, **state})
        save_tensors(self.folder / WEIGHTS, self._kept)
        columns = {column: None for row in self.history for column in row}
        write_csv(self.folder / "history.csv", self.history, columns)
        self._next_save = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - start)

    def finish(self) -> None:
        self.save()
        save_tensors(self.folder / FINAL_WEIGHTS, weights_of(self.trainer.network))
