"""Augmentation that knows where the tumour is, to get more lesions out of few patients."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.transforms import RandomizableTrait, Transform
from torch.nn import functional as F

_CELL = 8  # pixels; a lesion's surroundings fade out over about two cells


class RandLesionBatchd(Transform, RandomizableTrait):
    """Graft tumours from one sample onto another, and fade some towards the brain's mean.

    It takes a z-scored (B, C, H, W) `image`, and its regions as `label`. Both changes reach well
    beyond the tumour, with a soft rim, so that they don't give its outline away.

    Args:
        graft_prob, fade_prob: the share of samples that get each.
        fade: the most that a bright tumour loses of its contrast.
    """

    def __init__(self, graft_prob: float = 0.2, fade_prob: float = 0.35, fade: float = 0.6) -> None:
        self.graft_prob, self.fade_prob, self.fade = graft_prob, fade_prob, fade

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, label = data["image"], data["label"]
        draws = torch.rand(3, len(image), 1, 1, 1).to(image.device, non_blocking=True)
        brain = image.any(dim=1, keepdim=True)
        graft = (_surroundings(label) * brain).roll(1, 0) * brain * (draws[0] < self.graft_prob)
        # A grafted sample keeps only the sequences that host and donor both have.
        shared = image.flatten(2).any(dim=2)[..., None, None]
        shared &= shared.roll(1, 0) | ~graft.flatten(2).any(dim=2)[..., None, None]
        image = image.lerp(image.roll(1, 0), graft) * shared
        label = torch.where(graft > 0.5, label.roll(1, 0), label)
        lost = _surroundings(label) * (draws[1] < self.fade_prob) * draws[2] * self.fade
        return {**data, "image": image - lost * image.relu(), "label": label}


def _surroundings(label: torch.Tensor) -> torch.Tensor:
    """Return (B, 1, H, W) weights: 1 on the tumour, falling smoothly to 0 away from it."""
    cells = F.max_pool2d(label.amax(dim=1, keepdim=True), _CELL, ceil_mode=True)
    return (2 * F.interpolate(cells, label.shape[2:], mode="bilinear")).clamp(max=1)
