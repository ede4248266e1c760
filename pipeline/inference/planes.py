"""A 3D prediction from a 2D network: scout for the tumour, then look at it in three planes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from scipy import ndimage

from glioseg.pipeline.inference.tuned import Forward, tuned
from glioseg.pipeline.windows import NEIGHBOURS, PLANES, slabs, window
from glioseg.transforms.core.geometry import Box, grown, hull, last_axes
from glioseg.transforms.core.labels import NETWORK_REGIONS
from glioseg.transforms.tensors import box_above, plain

_WT = NETWORK_REGIONS.index("WT")
_NO_TUMOUR = -12.0  # the logit wherever the network did not look
_NEGLIGIBLE = -7.0
_CANDIDATE = -0.5  # the logit from which a place gets a closer look
_CONTEXT = 6  # pixels around a candidate, at least
_MULTIPLE, _SMALLEST = 16, 48  # of a window's sides
_SLICES_PER_WINDOW = {"cpu": 6}  # few, so that windows follow the tumour's outline closely
_SLICES_ON_GPU = 64


class ThreePlaneInferer(Inferer):
    """Maps (B, C, X, Y, Z), in RAS order at 1 mm, to (B, 3, X, Y, Z) logits.

    A sparse axial pass over the brain finds candidates. Each plane then looks around them, and
    adds its own finds for the next. The planes' probabilities are averaged.

    Args:
        planes: any of sagittal, coronal and axial.
        slice_step: run every n-th slice, and interpolate the logits between.
        scout_step: the same for the scout. A lesion thinner than this can be missed.
    """

    def __init__(
        self,
        planes: Sequence[str] = tuple(PLANES),
        slice_step: int = 2,
        scout_step: int = 5,
        precision: str = "auto",
    ) -> None:
        self.axes = sorted(PLANES[plane] for plane in planes)
        self.slice_step, self.scout_step, self.precision = slice_step, scout_step, precision

    @torch.no_grad()
    def __call__(
        self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        forward = tuned(network, self.precision, inputs.device)
        inputs = plain(inputs).float()
        logits = inputs.new_zeros(len(inputs), len(NETWORK_REGIONS), *inputs.shape[2:])
        for image, votes in zip(inputs, logits, strict=True):
            candidates = self._scout(image, forward)
            for axis in self.axes:
                windows = _windows(
                    candidates, axis, self.slice_step, self.scout_step, _CONTEXT, image.device
                )
                sparse = _sparse_logits(image, axis, self.slice_step, windows, forward)
                if found := _interpolated(sparse, axis, self.slice_step, candidates.shape):
                    box, dense = found
                    candidates[box] |= (dense[_WT] > 0).numpy(force=True)
                    votes[last_axes(box)] += dense.sigmoid_()
            _votes_to_logits(votes, len(self.axes))
        return logits

    def _scout(self, image: torch.Tensor, forward: Forward) -> np.ndarray:
        axis, step = PLANES["axial"], self.scout_step
        brain = np.zeros(image.shape[1:], bool)
        brain[..., ::step] = (image[..., ::step] != 0).any(dim=0).numpy(force=True)
        windows = _windows(brain, axis, step, 0, 0, image.device)
        logits = _sparse_logits(image, axis, step, windows, forward)[_WT]
        candidates = np.zeros_like(brain)
        candidates[..., ::step] = (logits > _CANDIDATE).numpy(force=True)
        return candidates & brain


def _votes_to_logits(votes: torch.Tensor, planes: int) -> None:
    """Turn sums of probabilities into their mean's logits, in place; most of them are zero."""
    box = last_axes(box_above(votes[_WT], 0) or (slice(0, 0),) * 3)
    inside = (votes[box] / planes).logit_(eps=math.exp(_NO_TUMOUR))
    votes.fill_(_NO_TUMOUR)[box] = inside


def _windows(
    places: np.ndarray, axis: int, step: int, reach: int, context: int, device: torch.device
) -> Iterator[Box]:
    """Yield boxes whose every step-th slice, together, cover the places.

    Args:
        reach, context: how far to look beyond them, across the slices and within them.
    """
    length = places.shape[axis]
    occupied = places.any(axis=tuple({0, 1, 2} - {axis}))
    needed = ndimage.maximum_filter1d(occupied, 2 * reach + 1)[::step]
    count = _SLICES_PER_WINDOW.get(device.type, _SLICES_ON_GPU)
    for (run,) in ndimage.find_objects(ndimage.label(needed)[0]):
        indices = np.arange(run.start, run.stop) * step
        for group in np.array_split(indices, math.ceil(len(indices) / count)):
            side = slice(int(group[0]), int(group[-1]) + 1)
            (near,) = grown((side,), reach, (length,))
            shadow = np.moveaxis(places, axis, 0)[near].any(axis=0)
            for rectangle in _rectangles(np.asarray(shadow), context):
                yield (*rectangle[:axis], side, *rectangle[axis:])


def _rectangles(shadow: np.ndarray, context: int) -> list[Box]:
    """Cover a 2D mask with rectangles that the network takes, joining those that overlap."""
    apart: list[Box] = []
    for box in ndimage.find_objects(ndimage.label(shadow)[0]):
        while near := [b for b in apart if _overlap(_padded(box, context), _padded(b, context))]:
            apart = [other for other in apart if other not in near]
            box = hull(box, *near)
        apart.append(box)
    return [_padded(box, context) for box in apart]


def _padded(box: Box, context: int) -> Box:
    sides = []
    for side in box:
        length = side.stop - side.start
        padded = max(math.ceil((length + 2 * context) / _MULTIPLE) * _MULTIPLE, _SMALLEST)
        start = side.start - (padded - length) // 2
        sides.append(slice(start, start + padded))
    return tuple(sides)


def _overlap(one: Box, other: Box) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(one, other, strict=True))


def _with(box: Box, axis: int, start: int, stop: int) -> Box:
    return (*box[:axis], slice(start, stop), *box[axis + 1 :])


def _sparse_logits(
    image: torch.Tensor, axis: int, step: int, windows: Iterator[Box], forward: Forward
) -> torch.Tensor:
    """Return (3, X, Y, Z) logits, but with only every step-th slice along one axis."""
    shape = list(image.shape[1:])
    shape[axis] = math.ceil(shape[axis] / step)
    sparse = image.new_full((len(NETWORK_REGIONS), *shape), _NO_TUMOUR)
    for box in windows:
        first, stop = box[axis].start, box[axis].stop
        cut = window(image, _with(box, axis, first - NEIGHBOURS // 2, stop + NEIGHBOURS // 2))
        logits = forward(slabs(cut, axis, step)).movedim(0, axis + 1)
        place = _with(box, axis, first // step, (stop - 1) // step + 1)
        inside = grown(place, 0, tuple(shape))
        part = (
            slice(i.start - p.start, i.stop - p.start) for i, p in zip(inside, place, strict=True)
        )
        sparse[last_axes(inside)] = logits[last_axes(tuple(part))]
    return sparse


def _interpolated(
    sparse: torch.Tensor, axis: int, step: int, shape: tuple[int, ...]
) -> tuple[Box, torch.Tensor] | None:
    """Fill in the skipped slices, in the box where the whole tumour has any chance."""
    box = box_above(sparse[_WT], _NEGLIGIBLE, margin=1)
    if box is None:
        return None
    part, start = sparse[last_axes(box)], box[axis].start * step
    box = _with(box, axis, start, min(box[axis].stop * step, shape[axis]))
    places = torch.arange(box[axis].stop - start, device=sparse.device)
    last = part.shape[axis + 1] - 1
    below, above = (
        part.index_select(axis + 1, (places // step + k).clamp(max=last)) for k in (0, 1)
    )
    return box, below.lerp_(above, (places % step / step).view(-1, *[1] * (2 - axis)))
