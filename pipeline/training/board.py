"""What TensorBoard shows of a run."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from PIL import Image, ImageDraw
from torch.utils.tensorboard import SummaryWriter

from glioseg.pipeline.compute import rank
from glioseg.pipeline.reports.drawing import outlined, shown_channel
from glioseg.pipeline.training.history import after_each_epoch, epoch_row, was_validated

_TILE = 256


class TensorBoardHandler:
    """Writes each epoch's metrics and validation pictures, and hides epochs that a kill undid.

    Args:
        output_dir: the run's folder. The events go in its `tensorboard/`.
        validator: the evaluator whose results are shown beside the trainer's.
    """

    def __init__(self, output_dir: str, validator: Any = None) -> None:
        self.folder, self.validator = Path(output_dir) / "tensorboard", validator
        self._writer: SummaryWriter | None = None

    def attach(self, engine: Engine) -> None:
        """Write after each of a trainer's epochs, in the first process only."""
        if rank() == 0:
            after_each_epoch(engine, self._write)
            engine.add_event_handler(Events.COMPLETED, self._close)

    def _write(self, trainer: Engine) -> None:
        epoch = trainer.state.epoch
        self._writer = writer = self._writer or SummaryWriter(str(self.folder), purge_step=epoch)
        for name, value in epoch_row(trainer, self.validator).items():
            if "/" in name:
                writer.add_scalar(name, value, epoch)
        is_new = was_validated(trainer, self.validator)
        examples = getattr(self.validator.state, "examples", ()) if is_new else ()
        for number, (image, truth, pred) in enumerate(examples, 1):
            pair = np.hstack([_tile(image, truth, "truth"), _tile(image, pred, "prediction")])
            writer.add_image(f"validation_cases/{number}", pair, epoch, dataformats="HWC")
        writer.flush()

    def _close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None


def _tile(image: torch.Tensor, regions: torch.Tensor, title: str) -> np.ndarray:
    """Draw the regions over the last sequence that the case has, as a radiologist views it."""
    scan = torch.from_numpy(shown_channel(image.numpy()))
    both = torch.stack([scan, regions.sum(dim=0)]).transpose(1, 2).flip(1, 2)
    scale = _TILE / max(scan.shape)
    scan, depths = torch.nn.functional.interpolate(both[None], scale_factor=scale)[0].numpy()
    tile = Image.fromarray(outlined(scan, depths))
    ImageDraw.Draw(tile).text((4, 2), title, fill="white")
    return np.asarray(tile)
