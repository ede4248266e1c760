"""Three ways to cut a patch out of a cached volume: straight, in thick slices, and at a slant.

Each gives (C + 1, NEIGHBOURS, S, S): the sequences, and then the depths.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from glioseg.pipeline.windows import window
from glioseg.transforms.core.geometry import Box
from glioseg.transforms.core.windows import NEIGHBOURS, with_side

_THICK_AXIS_SHARES = (0.1, 0.1, 0.8)  # most scanners' slices are axial
_THICKNESS_MM = (3, 7)
_STEEPEST = 0.6  # a slope of 31 degrees


class Cut(NamedTuple):
    """Where a patch lies.

    Attributes:
        volume: (C + 1, X, Y, Z), with the channels last in memory.
        box: NEIGHBOURS slices across `axis`. It may reach beyond the volume.
        pivot: the voxel that the patch was chosen for, and is tilted about.
    """

    volume: torch.Tensor
    box: Box
    axis: int
    pivot: np.ndarray


def straight_patch(cut: Cut) -> torch.Tensor:
    """Return the patch as the volume has it."""
    return window(cut.volume, cut.box).movedim(cut.axis + 1, 1)


def thick_patch(cut: Cut, rng: np.random.Generator) -> torch.Tensor:
    """Return the patch as it would be if scanned in thick slices and resampled."""
    axis, thickness = int(rng.choice(3, p=_THICK_AXIS_SHARES)), rng.uniform(*_THICKNESS_MM)
    margin = math.ceil(1.5 * thickness)
    side = slice(cut.box[axis].start - margin, cut.box[axis].stop + margin)
    places = np.arange(side.stop - side.start)
    centres = np.arange(-rng.uniform(0, thickness), len(places) + thickness, thickness)
    distances = np.abs(places[:, None] - centres)
    averaging = np.clip((thickness + 1) / 2 - distances, 0, 1) / thickness
    interpolating = np.clip(1 - distances[margin:-margin] / thickness, 0, 1)
    weights = _beside(cut.volume, (averaging @ interpolating.T).astype(np.float32))
    wide = window(cut.volume[:-1], with_side(cut.box, axis, side))
    thick = (wide.movedim(axis + 1, -1).float() @ weights).movedim(-1, axis + 1)
    thin = window(cut.volume, cut.box)
    return torch.cat([thick.to(thin.dtype) * (thin[:-1] != 0), thin[-1:]]).movedim(cut.axis + 1, 1)


def tilted_patches(cuts: Sequence[Cut], rng: np.random.Generator) -> Sequence[torch.Tensor]:
    """Return patches whose slices climb through their volumes at random slopes.

    A 2D network thus gets endless views of each tumour, where the three planes give a few hundred.
    """
    indices, inside, fraction = _tilted_lattices(cuts, rng)
    rows = (cut.volume.movedim(0, 3).flatten(0, 2) for cut in cuts)
    pairs = zip(rows, indices.flatten(1), strict=True)
    values = torch.stack([voxels.index_select(0, wanted) for voxels, wanted in pairs])
    values = values.mT.contiguous().unflatten(2, inside.shape[1:]) * inside[:, None]
    # Depths are labels, so they take the nearer slice.
    weights = torch.stack([fraction] * (values.shape[1] - 1) + [fraction.round()], dim=1)
    return torch.lerp(values[:, :, :-1], values[:, :, 1:], weights.to(values.dtype)).unbind()


def _tilted_lattices(cuts: Sequence[Cut], rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
    """Return the voxels that the tilted slices lie between.

    Returns:
        Their (B, NEIGHBOURS + 1, S, S) flat indices; whether each is in its volume; and, as
        (B, 1, S, S), how far the slices lie from one towards the next.
    """
    volume, box, axis, _ = cuts[0]
    side = box[axis - 1].stop - box[axis - 1].start
    order = np.array([[0, 1, 2], [1, 0, 2], [2, 0, 1]])[[cut.axis for cut in cuts]]
    shapes = np.array([cut.volume.shape[1:] for cut in cuts])
    strides = [(depth * height, height, 1) for _, depth, height in shapes]
    corners = [[part.start for part in cut.box] for cut in cuts]
    table = [corners, [cut.pivot for cut in cuts], shapes, strides]
    by_axis = np.take_along_axis(np.array(table, np.int32), order[None], axis=2).swapaxes(1, 2)
    start, pivot, length, stride = _beside(volume, by_axis)[..., None, None, None]
    slopes = rng.uniform(-_STEEPEST, _STEEPEST, (2, len(cuts), 1, 1, 1)).astype(np.float32)
    down, along = _beside(volume, slopes)
    steps = _beside(volume, np.arange(side, dtype=np.int32))
    row, column = start[1] + steps[:, None], start[2] + steps
    rise = down * (row - pivot[1]) + along * (column - pivot[2])
    level = start[0] + rise.floor().int() + steps[: NEIGHBOURS + 1, None, None]
    in_plane = (row >= 0) & (row < length[1]) & (column >= 0) & (column < length[2])
    inside = in_plane & (level >= 0) & (level < length[0])
    indices = (row * stride[1] + column * stride[2] + level * stride[0]) * inside
    return indices, inside, rise - rise.floor()


def _beside(tensor: torch.Tensor, values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(values)).to(tensor.device, non_blocking=True)
