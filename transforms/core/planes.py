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
_SLICES_AT_A_TIME = 8  # few enough to stay in the caches while they are interpolated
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
        lean: added to the logits where the first or the last channel is blank. Those are T1ce and
            FLAIR, and without either, a network finds too little.
    """

    planes: Sequence[str] = tuple(PLANES)
    slice_step: int = 2
    scout_step: int = 5
    candidate_logit: float = -1.5
    context: int = 16
    aligned: bool = True
    dense: bool = False
    slices_per_call: int = 6
    lean: float = 0.7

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
    votes, boxes = np.zeros((len(NETWORK_REGIONS), *shape), np.float32), []
    for axis in sorted(PLANES[plane] for plane in search.planes):
        covering = list(windows.covering(candidates, axis))
        for box, logits in _plane_logits(image, forward, covering, axis, search.slice_step):
            candidates[box] |= logits[_WT] > 0
            votes[last_axes(box)] += sigmoid(logits, out=logits)
            boxes.append(box)
    box = hull(*boxes) if boxes else (slice(0, 1),) * 3
    mean = votes[last_axes(box)]
    mean /= len(search.planes)
    if not (_has_signal(image[0]) and _has_signal(image[-1])):
        mean /= mean + (1 - mean) * math.exp(-search.lean)
    return box, mean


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


def _has_signal(channel: np.ndarray) -> bool:
    return bool(channel[::4, ::4].any())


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
    image: np.ndarray, forward: Forward, boxes: Iterable[Box], axis: int, step: int
) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield one plane's logits a few slices at a time, wherever the whole tumour has any chance."""
    pieces = []  # each window's box and logits, with the slices that were run as the first axis
    for box in boxes:
        inside, logits = _window_logits(image, forward, box, axis, step)
        first, logits = inside[axis].start // step, np.moveaxis(logits, axis + 1, 1)
        sides = inside[:axis] + inside[axis + 1 :]
        pieces.append(((slice(first, first + logits.shape[1]), *sides), logits))
    length = image.shape[axis + 1]
    shape = (math.ceil(length / step), *np.delete(image.shape[1:], axis).tolist())
    for first in range(0, shape[0], _SLICES_AT_A_TIME):
        slices = slice(first, min(first + _SLICES_AT_A_TIME + 1, shape[0]))
        frame, known = _assembled(pieces, slices, shape)
        if part := bounding_box(known[_WT] > _NEGLIGIBLE, margin=1):
            side = slice(first * step, min((first + _SLICES_AT_A_TIME) * step, length))
            dense = _interpolated(known[last_axes(part[1:])].swapaxes(0, 1), step)
            sides = _shifted(part, frame)[1:]
            box = (*sides[:axis], side, *sides[axis:])
            yield box, np.moveaxis(dense[: side.stop - side.start], 0, axis + 1)


def _assembled(
    pieces: Sequence[tuple[Box, np.ndarray]], slices: slice, shape: tuple[int, ...]
) -> tuple[Box, np.ndarray]:
    """Return the box around the pieces in some slices of the first axis, and its logits."""
    near = [(b, v) for b, v in pieces if b[0].start < slices.stop and slices.start < b[0].stop]
    around = grown(hull(*(box for box, _ in near)), 1, shape) if near else (slice(0, 1),) * 3
    frame = (slices, *around[1:])
    sizes = [side.stop - side.start for side in frame]
    known = np.full((len(NETWORK_REGIONS), *sizes), NO_TUMOUR, np.float32)
    for box, logits in near:
        shared = (slice(max(box[0].start, slices.start), min(box[0].stop, slices.stop)), *box[1:])
        known[last_axes(_within(shared, frame))] = logits[last_axes(_within(shared, box))]
    return frame, known


def _interpolated(known: np.ndarray, step: int) -> np.ndarray:
    """Fill in the slices skipped along the first axis; those past the last one repeat it."""
    dense, rise = np.repeat(known, step, axis=0), known[1:] - known[:-1]
    for offset in range(1, step):
        dense[offset:-step:step] += rise * np.float32(offset / step)
    return dense


def _within(box: Box, frame: Box) -> Box:
    return tuple(
        slice(b.start - f.start, b.stop - f.start) for b, f in zip(box, frame, strict=True)
    )


def _shifted(box: Box, frame: Box) -> Box:
    return tuple(
        slice(b.start + f.start, b.stop + f.start) for b, f in zip(box, frame, strict=True)
    )
