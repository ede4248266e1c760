"""What TensorBoard shows of a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch.utils.tensorboard import SummaryWriter

from glioseg.pipeline.reports.pictures import outlined, shown_channel

_TILE = 256


class Board:
    """Writes scalars and pictures by epoch, and hides those of epochs that a kill undid."""

    def __init__(self, folder: Path, first_epoch: int) -> None:
        self.writer = SummaryWriter(str(folder), purge_step=first_epoch)

    def add(self, row: Mapping[str, float], examples: Sequence[Sequence[torch.Tensor]]) -> None:
        epoch = int(row["epoch"])
        for name, value in row.items():
            if "/" in name:
                self.writer.add_scalar(name, value, epoch)
        for number, (image, truth, pred) in enumerate(examples, 1):
            pair = np.hstack([_tile(image, truth, "truth"), _tile(image, pred, "prediction")])
            self.writer.add_image(f"validation_cases/{number}", pair, epoch, dataformats="HWC")
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()


def _tile(image: torch.Tensor, regions: torch.Tensor, title: str) -> np.ndarray:
    """Draw the regions over the last sequence that the case has, as a radiologist views it."""
    scan = torch.from_numpy(shown_channel(image.numpy()))
    both = torch.stack([scan, regions.sum(dim=0)]).transpose(1, 2).flip(1, 2)
    scale = _TILE / max(scan.shape)
    scan, depths = torch.nn.functional.interpolate(both[None], scale_factor=scale)[0].numpy()
    tile = Image.fromarray(outlined(scan, depths))
    ImageDraw.Draw(tile).text((4, 2), title, fill="white")
    return np.asarray(tile)
