"""Augmentation with what looks like a tumour and is none: large ventricles, and bright spots."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from torch.nn import functional as F

from glioseg.transforms.augment import warped_regions
from glioseg.transforms.core.sequences import SEQUENCES
from glioseg.transforms.dropout import has_signal
from glioseg.transforms.lesions import surroundings
from glioseg.transforms.randomness import Data, RandBatchTransform

# What a white-matter lesion adds to each sequence, for one standard deviation in FLAIR.
_LESION_CONTRAST = {"t1ce": -0.25, "t1": -0.35, "t2": 0.6, "flair": 1.0}
_FLUID_LEVEL = -1.1  # standard deviations; fluid is this dark in every sequence but T2


class RandMimicsBatchd(RandBatchTransform):
    """Enlarge the ventricles of some samples, and give some white-matter lesions.

    The lesions are spots, and bands along the ventricles, as age and multiple sclerosis leave them.
    They stay away from the tumour, and are labelled healthy.

    Args:
        keys: a z-scored (B, C, H, W) image at 1 mm, and its (B, R, H, W) regions.
        sequences: the sequences that share the channels, equally and in order.
        ventricles_prob, lesions_prob: the share of samples that get each.
    """

    def __init__(
        self,
        keys: KeysCollection = ("image", "label"),
        sequences: Sequence[str] = SEQUENCES,
        ventricles_prob: float = 0.12,
        lesions_prob: float = 0.15,
    ) -> None:
        super().__init__(keys)
        self.sequences = sequences
        self.ventricles_prob, self.lesions_prob = ventricles_prob, lesions_prob

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        image, label = (data[key].clone() for key in self.keys)
        self.change_some(self._with_large_ventricles, self.ventricles_prob, image, label)
        self.change_some(self._with_lesions, self.lesions_prob, image, label)
        return {**data, **dict(zip(self.keys, (image, label), strict=True))}

    def _anatomy(self, image: torch.Tensor, label: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return (B, 1, H, W) weights of the deep, healthy brain, and of the fluid in it."""
        scans = image.unflatten(1, (len(self.sequences), -1))
        signs = torch.tensor([-1.0 if name == "t2" else 1.0 for name in self.sequences])
        signs = signs.view(-1, 1, 1).to(image.device, non_blocking=True)
        middle = scans[:, :, scans.shape[2] // 2] * signs
        present = has_signal(middle.flatten(2), 2).sum(dim=1).clamp(min=1).view(-1, 1, 1, 1)
        fluid = middle.sum(dim=1, keepdim=True) / present < _FLUID_LEVEL
        brain = has_signal(middle, 1).to(image.dtype)
        deep = (10 * _blurred(brain, 12) - 9).relu_() * brain * (1 - surroundings(label))
        return deep, deep * fluid

    def _with_large_ventricles(
        self, image: torch.Tensor, label: torch.Tensor
    ) -> list[torch.Tensor]:
        """Magnify the largest pool of fluid two to four times, and compress what lies around."""
        pools = _blurred(self._anatomy(image, label)[1], 6)
        height, width = image.shape[2:]
        identity = torch.eye(2, 3).to(image.device, non_blocking=True)
        grid = F.affine_grid(identity[None], [1, 1, height, width], align_corners=False)
        centres = grid.view(-1, 2).index_select(0, pools.flatten(1).argmax(dim=1))
        offsets = grid - centres.view(-1, 1, 1, 2)
        distance_mm = torch.hypot(offsets[..., :1] * width, offsets[..., 1:] * height) / 2
        strength, reach_mm = 0.5 + 0.25 * self.amounts(image), 16 + 16 * self.amounts(image)
        grid = grid - offsets * strength * (-0.5 * (distance_mm / reach_mm).square()).exp()
        return [F.grid_sample(image, grid, align_corners=False), warped_regions(label, grid)]

    def _with_lesions(self, image: torch.Tensor, label: torch.Tensor) -> list[torch.Tensor]:
        deep, fluid = self._anatomy(image, label)
        size, (rarity, band, brightness) = float(self.rand()), map(self.amounts, [image] * 3)
        cells = [max(round(side / (3 + 4 * size)), 2) for side in image.shape[2:]]
        noise = self.randn(len(image), 1, *cells).to(image.device, non_blocking=True)
        noise = F.interpolate(noise, image.shape[2:], mode="bicubic")
        # Spots are likelier beside a ventricle, where they merge into bands.
        beside = (4 * _blurred((_blurred(fluid, 2) > 0.7).to(image.dtype), 5)).clamp(max=1)
        lesions = (2 * (noise + 3 * band * beside - 1.2 - rarity)).clamp(0, 1)
        lesions *= deep * (1 - fluid) * (0.8 + 1.7 * brightness)
        for name, scan in zip(self.sequences, image.chunk(len(self.sequences), 1), strict=True):
            scan += _LESION_CONTRAST[name] * lesions * (scan != 0)
        return [image]


def _blurred(image: torch.Tensor, cell: int) -> torch.Tensor:
    """Smooth (B, C, H, W) over about two cells of this many pixels."""
    coarse = F.avg_pool2d(image, cell, ceil_mode=True)
    return F.interpolate(coarse, image.shape[2:], mode="bilinear")
