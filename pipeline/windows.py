"""Cutting windows out of tensors, on whichever device holds them."""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from glioseg.transforms.core.geometry import Box, grown


def window(volume: torch.Tensor, box: Box) -> torch.Tensor:
    """Cut a box out of (C, X, Y, Z), with zeros where it reaches beyond the volume."""
    inside = grown(box, 0, volume.shape[1:])
    padding = []
    for wanted, had in zip(box[::-1], inside[::-1], strict=True):
        padding += [had.start - wanted.start, wanted.stop - had.stop]
    cut = volume[(slice(None), *inside)]
    return F.pad(cut, padding) if any(padding) else cut


def centred(shape: Sequence[int], sizes: Sequence[int]) -> Box:
    """Return a box of these sizes around the middle of a shape."""
    starts = ((side - size) // 2 for side, size in zip(shape, sizes, strict=True))
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
