"""Augmentation that knows where the tumour is, to get more lesions out of few patients."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from torch.nn import functional as F

from glioseg.transforms.core.sequences import SEQUENCES
from glioseg.transforms.dropout import has_signal
from glioseg.transforms.randomness import Data, RandBatchTransform

_CELL = 8  # pixels; a lesion's surroundings fade out over about two cells


def surroundings(label: torch.Tensor) -> torch.Tensor:
    """Return (B, 1, H, W) weights: 1 on (B, R, H, W) regions, falling smoothly to 0 beyond."""
    cells = F.max_pool2d(label.amax(dim=1, keepdim=True).clamp(max=1), _CELL, ceil_mode=True)
    return (2 * F.interpolate(cells, label.shape[2:], mode="bilinear")).clamp(max=1)


class RandLesionBatchd(RandBatchTransform):
    """Graft tumours from one sample onto another, and fade some towards the brain's mean.

    Both changes reach well beyond the tumour, with a soft rim, so that they don't give its outline
    away. A graft lands anywhere in its host, so it makes lesions at the cortex too.

    Args:
        keys: a z-scored (B, C, H, W) image, and its (B, R, H, W) regions.
        graft_prob, fade_prob: the share of samples that get each.
        fade: the most that a bright tumour loses of its contrast.
    """

    def __init__(
        self,
        keys: KeysCollection = ("image", "label"),
        graft_prob: float = 0.2,
        fade_prob: float = 0.35,
        fade: float = 0.6,
    ) -> None:
        super().__init__(keys)
        self.graft_prob, self.fade_prob, self.fade = graft_prob, fade_prob, fade

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        image, label = (data[key].clone() for key in self.keys)
        donors = (data[key].roll(1, 0) for key in self.keys)
        self.change_some(_grafted, self.graft_prob, image, label, *donors)
        self.change_some(self._faded, self.fade_prob, image, label)
        return {**data, **dict(zip(self.keys, (image, label), strict=True))}

    def _faded(self, image: torch.Tensor, label: torch.Tensor) -> list[torch.Tensor]:
        return [image - surroundings(label) * self.amounts(image) * self.fade * image.relu()]


def _grafted(
    image: torch.Tensor, label: torch.Tensor, donor: torch.Tensor, donor_label: torch.Tensor
) -> list[torch.Tensor]:
    """Blend each donor's tumour into its host, where both have brain."""
    weight = surroundings(donor_label) * has_signal(donor, 1) * has_signal(image, 1)
    # A grafted sample keeps only the sequences that host and donor both have.
    own, given, grafted = (has_signal(each.flatten(2), 2) for each in (image, donor, weight))
    image.lerp_(donor, weight).mul_((own & (given | ~grafted))[..., None].to(image.dtype))
    return [image, torch.where(weight > 0.5, donor_label, label)]


class RandWeakEnhancementBatchd(RandBatchTransform):
    """Weaken what T1ce has over T1, in the whole brain, as a smaller dose of contrast would.

    Args:
        keys: z-scored (B, C, H, W) images.
        sequences: the sequences that share the channels, equally and in order.
        prob: the share of samples that change.
        fade: the most that is lost of the enhancement.
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        sequences: Sequence[str] = SEQUENCES,
        prob: float = 0.25,
        fade: float = 0.65,
    ) -> None:
        super().__init__(keys)
        self.sequences, self.prob, self.fade = sequences, prob, fade

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        return {**data, **{key: self._changed(data[key]) for key in self.key_iterator(data)}}

    def _changed(self, batch: torch.Tensor) -> torch.Tensor:
        if "t1ce" not in self.sequences:
            return batch
        image = batch.clone()
        self.change_some(self._weakened, self.prob, image)
        return image

    def _weakened(self, image: torch.Tensor) -> list[torch.Tensor]:
        scans = dict(zip(self.sequences, image.chunk(len(self.sequences), 1), strict=True))
        t1ce = scans["t1ce"]
        t1ce -= (t1ce - scans.get("t1", 0)).relu_() * (t1ce != 0) * self.fade * self.amounts(image)
        return [image]
