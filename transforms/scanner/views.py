"""Fields of view: what lies inside them, and widening them."""

from collections.abc import Iterable

import numpy as np
from nibabel.affines import apply_affine

from glioseg.transforms.core.geometry import Grid, Volume

_SAMPLES = 40  # along a mask's longest side


def points_of(mask: Volume) -> tuple[np.ndarray, float]:
    """Return (N, 3) points spread evenly over an (X, Y, Z) mask, in mm, and the mL of each."""
    steps = np.maximum(mask.grid.extent_mm.max() / _SAMPLES // mask.grid.spacing_mm, 1).astype(int)
    indices = np.argwhere(mask.voxels[:: steps[0], :: steps[1], :: steps[2]]) * steps
    return apply_affine(mask.affine, indices), mask.grid.voxel_mm3 * steps.prod() / 1000


def in_view(points_mm: np.ndarray, views: Iterable[Grid]) -> np.ndarray:
    """Return which of (N, 3) points lie in any of some grids."""
    inside = np.zeros(len(points_mm), bool)
    for view in views:
        indices = apply_affine(np.linalg.inv(view.affine), points_mm) + 0.5
        inside |= ((indices >= 0) & (indices <= view.shape)).all(axis=1)
    return inside


def widened(grid: Grid, masks: Iterable[Volume], margin_mm: float, crop: bool = False) -> Grid:
    """Return a grid with more voxels wherever some masks reach beyond it.

    Args:
        margin_mm: around the masks; it must exceed the 5 mm or so between their sampled points.
        crop: also take away the voxels that the masks and their margin do not need.
    """
    points_mm = np.vstack([points_of(mask)[0] for mask in masks])
    if not points_mm.size:
        return grid
    indices = apply_affine(np.linalg.inv(grid.affine), points_mm)
    starts = np.floor(indices.min(axis=0) - margin_mm / grid.spacing_mm).astype(int)
    stops = np.ceil(indices.max(axis=0) + margin_mm / grid.spacing_mm).astype(int) + 1
    if not crop:
        starts = np.where(indices.min(axis=0) < -0.5, starts, 0)
        stops = np.where(indices.max(axis=0) + 0.5 > grid.shape, stops, grid.shape)
    return grid.cropped(tuple(map(slice, starts.tolist(), stops.tolist(), strict=True)))
