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
        for index in self.some(len(image), self.ventricles_prob):
            self._enlarge_ventricles(image[index][None], label[index][None])
        for index in self.some(len(image), self.lesions_prob):
            self._add_lesions(image[index][None], label[index][None])
        return {**data, **dict(zip(self.keys, (image, label), strict=True))}

    def _anatomy(self, image: torch.Tensor, label: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return (1, 1, H, W) weights of the deep, healthy brain, and of the fluid in it."""
        scans = image[0].unflatten(0, (len(self.sequences), -1))
        signs = torch.tensor([-1.0 if name == "t2" else 1.0 for name in self.sequences])
        middle = scans[None, :, scans.shape[1] // 2] * signs.view(-1, 1, 1).to(image.device)
        present = has_signal(middle.flatten(2), 2).sum().clamp(min=1)
        fluid = middle.sum(dim=1, keepdim=True) / present < _FLUID_LEVEL
        brain = has_signal(middle, 1).to(image.dtype)
        deep = (10 * _blurred(brain, 12) - 9).relu_() * brain * (1 - surroundings(label))
        return deep, deep * fluid

    def _enlarge_ventricles(self, image: torch.Tensor, label: torch.Tensor) -> None:
        """Magnify the largest pool of fluid two to four times, and compress what lies around."""
        pools = _blurred(self._anatomy(image, label)[1], 6)
        sides = torch.tensor(image.shape[:1:-1], device=image.device)  # W first, as in a grid
        grid = F.affine_grid(torch.eye(2, 3).to(image)[None], list(image.shape), False)
        centre = grid.view(-1, 2).index_select(0, pools.argmax()[None])
        strength, reach = self.rand(2).tolist()
        distance_mm2 = ((grid - centre) * sides / 2).square().sum(dim=3, keepdim=True)
        pull = (0.5 + 0.25 * strength) * (-distance_mm2 / (2 * (16 + 16 * reach) ** 2)).exp()
        grid -= (grid - centre) * pull
        image.copy_(F.grid_sample(image, grid, align_corners=False))
        label.copy_(warped_regions(label, grid))

    def _add_lesions(self, image: torch.Tensor, label: torch.Tensor) -> None:
        deep, fluid = self._anatomy(image, label)
        size, rarity, band, brightness = self.rand(4).tolist()
        cells = [max(round(side / (3 + 4 * size)), 2) for side in image.shape[2:]]
        noise = F.interpolate(self.randn(1, 1, *cells).to(image), image.shape[2:], mode="bicubic")
        # Spots are likelier beside a ventricle, where they merge into bands.
        beside = (4 * _blurred((_blurred(fluid, 2) > 0.7).to(image.dtype), 5)).clamp(max=1)
        lesions = (2 * (noise + 3 * band * beside - 1.2 - rarity)).clamp(0, 1)
        lesions *= deep * (1 - fluid) * (0.8 + 1.7 * brightness)
        for name, scan in zip(self.sequences, image.chunk(len(self.sequences), 1), strict=True):
            scan += _LESION_CONTRAST[name] * lesions * (scan != 0)


def _blurred(image: torch.Tensor, cell: int) -> torch.Tensor:
    """Smooth (B, C, H, W) over about two cells of this many pixels."""
    coarse = F.avg_pool2d(image, cell, ceil_mode=True)
    return F.interpolate(coarse, image.shape[2:], mode="bilinear")
