"""Interpolating an array through an affine map of its indices, with zeros all around it.

The results are those of SciPy's `affine_transform(mode="grid-constant")`, several times as fast.
"""

import numpy as np

_BLOCK = 2**14  # voxels at a time, so that the intermediate arrays stay in the CPU's caches
_SLANT = 1e-6  # voxels for each step along an axis, below which it is rounding


def interpolate(
    voxels: np.ndarray, indices: np.ndarray, shape: tuple[int, ...], order: int
) -> np.ndarray:
    """Return an (X, Y, Z) array's values at the voxels of another grid.

    Args:
        indices: the 4x4 affine from the result's indices to the array's.
        shape: the result's.
        order: 1 interpolates linearly, into float32; 0 takes the nearest voxel, in its own type.
    """
    # Work on (Z, Y, X), which is the order in which NIfTI's voxels lie in memory.
    steps, starts = indices[2::-1, 2::-1], indices[2::-1, 3]
    padded = np.zeros(np.add(voxels.shape[::-1], 3), np.float32 if order else voxels.dtype)
    padded[1:-2, 1:-2, 1:-2] = voxels.T
    along_axes = np.count_nonzero(np.abs(steps) > _SLANT) == 3
    return (_by_axis if along_axes else _by_voxel)(padded, steps, starts + 1, shape[::-1], order).T


def _by_axis(
    padded: np.ndarray, steps: np.ndarray, starts: np.ndarray, shape: tuple[int, ...], order: int
) -> np.ndarray:
    """Interpolate one axis at a time, where the two grids' axes are parallel."""
    sources = np.abs(steps).argmax(axis=0)
    values = padded.transpose(sources)
    # Axes that shrink go first. Among the others, the last is the slowest to gather along.
    for axis in sorted(range(3), key=lambda a: (shape[a] >= 0.9 * values.shape[a], -a)):
        places = starts[sources[axis]] + steps[sources[axis], axis] * np.arange(shape[axis])
        places = places.clip(0, values.shape[axis] - 2)
        below = (places if order else places + 0.5).astype(np.intp)
        weights = (places - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        lower = values.take(below, axis, mode="clip")
        blend = order and weights.any()
        values = (
            _between(lower, values.take(below + 1, axis, mode="clip"), weights) if blend else lower
        )
    return values


def _by_voxel(
    padded: np.ndarray, steps: np.ndarray, starts: np.ndarray, shape: tuple[int, ...], order: int
) -> np.ndarray:
    """Interpolate between each voxel's own eight neighbours, where the grids are slanted."""
    flat, (_, height, width) = padded.ravel(), padded.shape
    rows = np.indices(shape[:2]).reshape(2, -1)
    row_starts = (steps[:, :2] @ rows + starts[:, None] + (0 if order else 0.5)).astype(np.float32)
    along_row = (steps[:, 2:] * np.arange(shape[2])).astype(np.float32)
    limits = np.array(padded.shape, np.float32).reshape(3, 1, 1) - 2
    result = np.empty((rows.shape[1], shape[2]), padded.dtype)
    count = max(_BLOCK // shape[2], 1)
    for first in range(0, len(result), count):
        places = row_starts[:, first : first + count, None] + along_row[:, None]
        np.minimum(np.maximum(places, 0, out=places), limits, out=places)
        floors = np.floor(places)
        z, y, x = floors.astype(np.int32 if flat.size < 2**31 else np.intp)
        corner = ((z * height + y) * width + x).astype(np.intp)
        if order:
            places -= floors
            result[first : first + count] = _blend(flat, corner, (height * width, width, 1), places)
        else:
            result[first : first + count] = flat.take(corner, mode="clip")
    return result.reshape(shape)


def _blend(
    flat: np.ndarray, corner: np.ndarray, strides: tuple[int, ...], weights: np.ndarray
) -> np.ndarray:
    if not strides:
        return flat.take(corner, mode="clip")
    lower, upper = (_blend(flat[s:], corner, strides[1:], weights[1:]) for s in (0, strides[0]))
    return _between(lower, upper, weights[0])


def _between(lower: np.ndarray, upper: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `lower + weights * (upper - lower)`, in the memory of `upper`."""
    upper -= lower
    upper *= weights
    upper += lower
    return upper
