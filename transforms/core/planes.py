"""A 3D prediction from a 2D network: scout for the tumour, then look at it in three planes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glioseg.transforms.core.geometry import Box, bounding_box, grown, hull, last_axes
from glioseg.transforms.core.labels import NETWORK_REGIONS
from glioseg.transforms.core.windows import PLANES, Windows, slabs, with_side

Forward = Callable[[np.ndarray], np.ndarray]

NO_TUMOUR = -12.0  # the logit wherever the network did not look
_NEGLIGIBLE = -7.0
_WT = NETWORK_REGIONS.index("WT")


@dataclass(frozen=True)
class Search:
    """Where the network looks.

    Attributes:
        planes: any of sagittal, coronal and axial. Their probabilities are averaged.
        slice_step: run every n-th slice, and interpolate the logits between.
        scout_step: the same for the axial scout. A lesion thinner than this can be missed.
        candidate_logit: a place gets a closer look where the scout gives it more than this.
        context: the least number of pixels around a candidate that the network sees.
        aligned: cut windows on the lattice of the network's pooling, as whole slices are.
        dense: look at whole slices throughout the brain, without scouting.
        slices_per_call: few make the windows follow the tumour's outline; a GPU wants many.
    """

    planes: Sequence[str] = tuple(PLANES)
    slice_step: int = 2
    scout_step: int = 5
    candidate_logit: float = -2.5
    context: int = 12
    aligned: bool = True
    dense: bool = False
    slices_per_call: int = 6

    def windows(self, step: int, reach: int = 0, context: int = 0) -> Windows:
        """Return the way to cut windows for one pass."""
        return Windows(step, reach, context, self.aligned, self.slices_per_call)


def three_plane_probabilities(
    image: np.ndarray, forward: Forward, **settings: Any
) -> tuple[Box, np.ndarray]:
    """Find the tumour in a volume with a 2D network.

    A sparse axial pass over the brain finds candidates. Each plane then looks around them, and
    adds its own finds for the next.

    Args:
        image: (C, X, Y, Z), z-scored, in RAS order at 1 mm.
        forward: maps float32 (N, C * NEIGHBOURS, H, W) to (N, 3, H, W) logits.
        settings: those of `Search`.

    Returns:
        A box, outside which there is no tumour, and the (3, x, y, z) float32 probabilities of
        TC, WT and ET in it. The box holds at least one voxel.
    """
    search, shape = Search(**settings), image.shape[1:]
    candidates = np.ones(shape, bool) if search.dense else _scout(image, forward, search)
    windows = search.windows(search.slice_step, search.scout_step, search.context)
    votes = []
    for axis in sorted(PLANES[plane] for plane in search.planes):
        boxes = windows.covering(candidates, axis)
        if found := _plane_logits(image, forward, boxes, axis, search.slice_step):
            box, logits = found
            candidates[box] |= logits[_WT] > 0
            votes.append((box, sigmoid(logits, out=logits)))
    box, total = _summed(votes)
    return box, np.divide(total, len(search.planes), out=total)


def three_plane_logits(image: np.ndarray, forward: Forward, **settings: Any) -> np.ndarray:
    """Return `three_plane_probabilities` as (3, X, Y, Z) logits of the whole volume."""
    box, probabilities = three_plane_probabilities(image, forward, **settings)
    logits = np.full((len(NETWORK_REGIONS), *image.shape[1:]), NO_TUMOUR, np.float32)
    inside = probabilities.clip(math.exp(NO_TUMOUR), 1 - math.exp(NO_TUMOUR))
    logits[last_axes(box)] = np.log(inside / (1 - inside))
    return logits


def sigmoid(logits: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Return the probabilities of logits, several times as fast as scipy's `expit`."""
    result = np.multiply(logits, 0.5, out=out)
    np.tanh(result, out=result)
    result *= 0.5
    result += 0.5
    return result


def _scout(image: np.ndarray, forward: Forward, search: Search) -> np.ndarray:
    axis, step = PLANES["axial"], search.scout_step
    brain = np.zeros(image.shape[1:], bool)
    brain[..., ::step] = (image[..., ::step] != 0).any(axis=0)
    candidates = np.zeros_like(brain)
    for box in search.windows(step).covering(brain, axis):
        inside, logits = _window_logits(image, forward, box, axis, step)
        looked_at = (*inside[:axis], slice(inside[axis].start, inside[axis].stop, step))
        candidates[looked_at] = (logits[_WT] > search.candidate_logit) & brain[looked_at]
    return candidates


def _window_logits(
    image: np.ndarray, forward: Forward, box: Box, axis: int, step: int
) -> tuple[Box, np.ndarray]:
    """Return the part of a box that lies in the image, and its every step-th slice's logits."""
    logits = np.moveaxis(forward(slabs(image, box, axis, step)), 0, axis + 1)
    inside = grown(box, 0, image.shape[1:])
    return inside, logits[last_axes(with_side(_within(inside, box), axis, slice(None)))]


def _plane_logits(
    image: np.ndarray, forward: Forward, boxes: Iterator[Box], axis: int, step: int
) -> tuple[Box, np.ndarray] | None:
    """Return one plane's logits, in the box where the whole tumour has any chance."""
    pieces = []
    for box in boxes:
        inside, logits = _window_logits(image, forward, box, axis, step)
        first = inside[axis].start // step
        pieces.append(
            (with_side(inside, axis, slice(first, first + logits.shape[axis + 1])), logits)
        )
    if not pieces:
        return None
    shape = list(image.shape[1:])
    shape[axis] = math.ceil(shape[axis] / step)
    frame = grown(hull(*(box for box, _ in pieces)), 1, tuple(shape))
    sparse = np.full((len(NETWORK_REGIONS), *_sizes(frame)), NO_TUMOUR, np.float32)
    for box, logits in pieces:
        sparse[last_axes(_within(box, frame))] = logits
    if (part := bounding_box(sparse[_WT] > _NEGLIGIBLE, margin=1)) is None:
        return None
    box = tuple(
        slice(f.start + p.start, f.start + p.stop) for f, p in zip(frame, part, strict=True)
    )
    side = slice(box[axis].start * step, min(box[axis].stop * step, image.shape[axis + 1]))
    dense = _interpolated(sparse[last_axes(part)], axis + 1, step, side.stop - side.start)
    return with_side(box, axis, side), dense


def _interpolated(sparse: np.ndarray, axis: int, step: int, length: int) -> np.ndarray:
    """Fill in the skipped slices linearly; those past the last one repeat it."""
    dense = np.repeat(sparse, step, axis)
    known, filled = np.moveaxis(sparse, axis, 0), np.moveaxis(dense, axis, 0)
    rise = known[1:] - known[:-1]
    for offset in range(1, step):
        filled[offset:-step:step] += rise * np.float32(offset / step)
    return np.moveaxis(filled[:length], 0, axis)


def _summed(votes: Sequence[tuple[Box, np.ndarray]]) -> tuple[Box, np.ndarray]:
    frame = hull(*(box for box, _ in votes)) if votes else (slice(0, 1),) * 3
    total = np.zeros((len(NETWORK_REGIONS), *_sizes(frame)), np.float32)
    for box, probabilities in votes:
        total[last_axes(_within(box, frame))] += probabilities
    return frame, total


def _within(box: Box, frame: Box) -> Box:
    return tuple(
        slice(b.start - f.start, b.stop - f.start) for b, f in zip(box, frame, strict=True)
    )


def _sizes(box: Iterable[slice]) -> list[int]:
    return [side.stop - side.start for side in box]
