"""Hiding sequences during training, so that one model serves whichever a patient has."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.transforms import RandomizableTrait, Transform

from glioseg.transforms.core.sequences import SEQUENCES

# FLAIR and T1ce are hidden less often: they carry the most, and patients lack them the least.
_HIDE_PROB = {"t1ce": 0.35, "t1": 0.6, "t2": 0.6, "flair": 0.35}


class RandDropSequencesBatchd(Transform, RandomizableTrait):
    """Zero some sequences of a (B, C, H, W) `image`, but never all that a sample has.

    Args:
        sequences: the sequences that share the channels, equally and in order.
        prob: the share of samples that may lose some.
    """

    def __init__(self, sequences: Sequence[str] = SEQUENCES, prob: float = 0.55) -> None:
        self.hide_prob = torch.tensor([_HIDE_PROB[name] for name in sequences])
        self.prob = prob

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        batch = data["image"]
        image = batch.reshape(len(batch), len(self.hide_prob), -1)
        hidden = (torch.rand(image.shape[:2]) < self.hide_prob) & (
            torch.rand(len(batch), 1) < self.prob
        )
        kept = ~hidden.to(batch.device, non_blocking=True) & image.any(dim=2)
        kept |= ~kept.any(dim=1, keepdim=True)
        return {**data, "image": (image * kept[..., None]).view(batch.shape)}
