"""Bringing a skull-stripped image to the form that a network sees."""

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume, bounding_box


def brain_grid(image: Volume) -> Grid:
    """Return the box around a (C, X, Y, Z) image's non-zero voxels, with axes in RAS order."""
    voxels, grid = image.voxels, image.grid
    if 1 in grid.shape:
        raise InputError("it is a single slice. Use the bundle brats_middle_slice for that.")
    if all(np.moveaxis(voxels, axis, 0)[end].any() for axis in (1, 2, 3) for end in (0, -1)):
        return grid.canonical()  # it is cropped already, which six faces are enough to show
    box = bounding_box(np.asarray(voxels.any(axis=0)))
    if box is None:
        raise InputError("the image is blank.")
    return grid.cropped(box).canonical()


def middle_slice_grid(grid: Grid) -> Grid:
    """Return the (X, Y, 1) grid, in RAS order, of axial slice n // 2 of n from the bottom."""
    upright = grid.canonical()
    width, depth, height = upright.shape
    return upright.cropped((slice(0, width), slice(0, depth), slice(height // 2, height // 2 + 1)))


def resampled(image: Volume, grid: Grid, order: int | None = None) -> Volume:
    """Return a (C, X, Y, Z) image on a grid; it may share its memory with the original.

    Args:
        order: 1 interpolates linearly, and 0 takes the nearest voxel. By default, integers are
            taken for a mask and get 0, and floating-point values get 1.
    """
    voxels = image.on(grid, int(image.voxels.dtype.kind == "f") if order is None else order)
    # One memory order for every input, so that sums round alike whatever its axis order was.
    voxels = np.ascontiguousarray(voxels.transpose(0, 3, 2, 1)).transpose(0, 3, 2, 1)
    return Volume(voxels, grid.affine)


def z_score(channels: np.ndarray) -> None:
    """Z-score each channel of (C, ...) float32 over its non-zero voxels, in place.

    Zeros, and blank channels, stay zero.
    """
    squares = np.empty_like(channels[0])
    for channel in channels:
        brain = channel != 0
        count = max(np.count_nonzero(brain), 1)
        channel -= np.float32(channel.sum() / count)
        channel *= brain
        channel /= np.float32(np.sqrt(np.square(channel, out=squares).sum() / count) or 1)


def whole_volume_input(image: Volume) -> Volume:
    """Return a float32 image's brain in RAS order, z-scored, at 1 mm. The image is used up.

    These are the steps of `CropBraind`, `ZScoreBraind` and `IsotropicSpacingd`.
    """
    brain = resampled(image, brain_grid(image))
    z_score(brain.voxels)
    return resampled(brain, brain.grid.isotropic(1))
