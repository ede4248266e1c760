"""Hiding sequences during training, so that one model serves whichever a patient has."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from monai.config import KeysCollection

from glioseg.transforms.core.sequences import SEQUENCES
from glioseg.transforms.randomness import Data, RandBatchTransform

# FLAIR and T1ce are hidden less often: they carry the most, and patients lack them the least.
_HIDE_PROB = {"t1ce": 0.35, "t1": 0.6, "t2": 0.6, "flair": 0.35}


def has_signal(image: torch.Tensor, dim: int) -> torch.Tensor:
    """Return `image.any(dim, keepdim=True)`, in a form that is much faster on a CPU."""
    return (image.amax(dim, keepdim=True) > 0) | (image.amin(dim, keepdim=True) < 0)


class RandDropSequencesBatchd(RandBatchTransform):
    """Zero some sequences of (B, C, H, W), but never all that a sample has.

    Args:
        keys: the images.
        sequences: the sequences that share the channels, equally and in order.
        prob: the share of samples that may lose some.
        cut_prob: the share of samples in which one sequence ends early, as a short scan does.
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        sequences: Sequence[str] = SEQUENCES,
        prob: float = 0.55,
        cut_prob: float = 0.0,
    ) -> None:
        super().__init__(keys)
        self.hide_prob = torch.tensor([_HIDE_PROB[name] for name in sequences])
        self.prob, self.cut_prob = prob, cut_prob

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        return {**data, **{key: self._changed(data[key]) for key in self.key_iterator(data)}}

    def _changed(self, batch: torch.Tensor) -> torch.Tensor:
        image = batch.reshape(len(batch), len(self.hide_prob), -1)
        hidden = self.rand(*image.shape[:2]) < self.hide_prob
        hidden &= self.rand(len(batch), 1) < self.prob
        kept = ~hidden.to(batch.device, non_blocking=True)[..., None] & has_signal(image, 2)
        kept |= ~kept.any(dim=1, keepdim=True)
        result = (image * kept.to(image.dtype)).view(batch.shape)
        for index in self.some(len(batch), self.cut_prob).tolist() if self.cut_prob else ():
            self._cut_short(result[index], kept[index, :, 0])
        return result

    def _cut_short(self, sample: torch.Tensor, present: torch.Tensor) -> None:
        """Zero one sequence of (C, H, W) beyond a row or column, if another one is present."""
        which, axis, side, place = self.rand(4).tolist()
        number = int(which * len(present))
        scan = sample.chunk(len(present))[number]
        scan = scan if axis < 0.5 else scan.transpose(1, 2)
        edge = int(place * scan.shape[1])
        alone = present.sum() == present[number].long()
        (scan[:, :edge] if side < 0.5 else scan[:, edge:]).mul_(alone)
