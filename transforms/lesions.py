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
        images, labels = (data[key] for key in self.keys)
        image, label = images.clone(), labels.clone()
        graft, fade, strength = self.rand(3, len(image)).tolist()
        for index in range(len(image)):
            own = slice(index, index + 1)
            if graft[index] < self.graft_prob:
                _graft(image[own], label[own], images[index - 1][None], labels[index - 1][None])
            if fade[index] < self.fade_prob:
                lost = surroundings(label[own]) * (strength[index] * self.fade)
                image[own] -= lost * image[own].relu()
        return {**data, **dict(zip(self.keys, (image, label), strict=True))}


def _graft(
    image: torch.Tensor, label: torch.Tensor, donor: torch.Tensor, donor_label: torch.Tensor
) -> None:
    """Blend a donor's tumour into a host, in place, where both have brain."""
    weight = surroundings(donor_label) * has_signal(donor, 1) * has_signal(image, 1)
    # A grafted sample keeps only the sequences that host and donor both have.
    shared = has_signal(image.flatten(2), 2) & (has_signal(donor.flatten(2), 2) | ~weight.any())
    image.lerp_(donor, weight).mul_(shared[..., None].to(image.dtype))
    label.copy_(torch.where(weight > 0.5, donor_label, label))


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
        for index in self.some(len(image), self.prob):
            scans = dict(zip(self.sequences, image[index].chunk(len(self.sequences)), strict=True))
            t1ce = scans["t1ce"]
            enhancement = (t1ce - scans.get("t1", 0)).relu_() * (t1ce != 0)
            t1ce.sub_(enhancement, alpha=self.fade * float(self.rand()))
        return image
