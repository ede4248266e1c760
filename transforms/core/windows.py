"""Covering places in a volume with windows of slices that a 2D network can take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from glioseg.transforms.core.geometry import Box, grown, hull, last_axes

NEIGHBOURS = 3  # a slice, and one on either side
PLANES = {"sagittal": 0, "coronal": 1, "axial": 2}  # the RAS axis that each one cuts
_MULTIPLE, _SMALLEST = 16, 48  # of a window's sides


@dataclass(frozen=True)
class Windows:
    """A way to cut windows.

    Attributes:
        step: only every n-th slice is looked at.
        reach, context: how far to look beyond the places, across the slices and within them.
        aligned: start windows at multiples of 16, and end them where a whole slice would end.
            Otherwise they are centred on the places.
        slices: the most in one window.
    """

    step: int
    reach: int
    context: int
    aligned: bool
    slices: int

    def covering(self, places: np.ndarray, axis: int) -> Iterator[Box]:
        """Yield boxes that together cover an (X, Y, Z) mask. They may reach beyond its sides."""
        by_slice = np.moveaxis(places, axis, 0)
        occupied = by_slice.any(axis=(1, 2))
        needed = ndimage.maximum_filter1d(occupied, 2 * self.reach + 1)[:: self.step]
        for (run,) in ndimage.find_objects(ndimage.label(needed)[0]):
            indices = np.arange(run.start, run.stop) * self.step
            for group in np.array_split(indices, math.ceil(len(indices) / self.slices)):
                side = slice(int(group[0]), int(group[-1]) + 1)
                (near,) = grown((side,), self.reach, (len(by_slice),))
                for rectangle in self._rectangles(np.asarray(by_slice[near].any(axis=0))):
                    yield (*rectangle[:axis], side, *rectangle[axis:])

    def _rectangles(self, shadow: np.ndarray) -> list[Box]:
        """Cover a 2D mask with rectangles, joining those that would overlap."""

        def padded(box: Box) -> Box:
            return tuple(map(self._padded, box, shadow.shape, strict=True))

        apart: list[Box] = []
        for box in ndimage.find_objects(ndimage.label(shadow)[0]):
            while near := [other for other in apart if _overlap(padded(box), padded(other))]:
                apart = [other for other in apart if other not in near]
                box = hull(box, *near)
            apart.append(box)
        return [padded(box) for box in apart]

    def _padded(self, side: slice, limit: int) -> slice:
        if not self.aligned:
            length = max(_rounded_up(side.stop - side.start + 2 * self.context), _SMALLEST)
            start = side.start - (length - side.stop + side.start) // 2
            return slice(start, start + length)
        start = max(side.start - self.context, 0) // _MULTIPLE * _MULTIPLE
        stop = _rounded_up(min(side.stop + self.context, limit))
        start = max(min(start, stop - _SMALLEST), 0)
        return slice(start, max(stop, start + _SMALLEST))


def slabs(image: np.ndarray, box: Box, axis: int, step: int) -> np.ndarray:
    """Cut every step-th slice of a box out of (C, X, Y, Z), each with its neighbours.

    Returns:
        (N, C * NEIGHBOURS, H, W) float32, with zeros where the box reaches beyond the image.
    """
    sides, length = box[:axis] + box[axis + 1 :], image.shape[axis + 1]
    by_slice = np.moveaxis(image, axis + 1, 0)
    inside = grown(sides, 0, by_slice.shape[2:])
    place = tuple(
        slice(i.start - s.start, i.stop - s.start) for i, s in zip(inside, sides, strict=True)
    )
    middles = range(box[axis].start, box[axis].stop, step)
    shape = (len(middles), len(image), NEIGHBOURS, *(side.stop - side.start for side in sides))
    result = np.zeros(shape, np.float32)
    copied: dict[int, np.ndarray] = {}  # transposing is slow, so a shared neighbour is done once
    for slab, middle in zip(result, middles, strict=True):
        for channel, index in enumerate(range(middle - NEIGHBOURS // 2, length)[:NEIGHBOURS]):
            if index >= 0:
                target = slab[:, channel][last_axes(place)]
                target[...] = copied.get(index, by_slice[index][last_axes(inside)])
                copied[index] = target
    return result.reshape(len(result), -1, *shape[3:])


def with_side(box: Box, axis: int, side: slice) -> Box:
    """Return the box with another extent along one axis."""
    return (*box[:axis], side, *box[axis + 1 :])


def _rounded_up(length: int) -> int:
    return math.ceil(length / _MULTIPLE) * _MULTIPLE


def _overlap(one: Box, other: Box) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(one, other, strict=True))
