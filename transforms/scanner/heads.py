"""Stripping a case's skulls, and putting its sequences on one grid."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume
from glioseg.transforms.core.scans import Scans
from glioseg.transforms.scanner.outline import outline_of
from glioseg.transforms.scanner.views import in_view, points_of, widened

_EXTRACTION_ORDER = ("t1", "t1ce", "flair", "t2")  # deepbet was trained on T1
_BEYOND_MM = 10
_MAX_MISSED_ML = 30
_SHOWN_MM = 8  # how much of the head around the brain is kept for review


def find_brains(heads: Mapping[str, Volume]) -> dict[str, Volume]:
    """Return the brain of the best of some aligned heads, and of any that shows more of it.

    Returns:
        (X, Y, Z) bool at 1 mm, by the sequence that each was found in.
    """
    from glioseg.transforms.scanner.extraction import extract_brain

    brains: dict[str, Volume] = {}
    for name in (name for name in _EXTRACTION_ORDER if name in heads):
        views = [heads[source].grid for source in brains]
        needed = not brains or any(_goes_on(b, views, heads[name].grid) for b in brains.values())
        if needed and (brain := extract_brain(outline_of(heads[name]))):
            brains[name] = brain
    if not brains:
        raise InputError(
            "brain extraction found no brain. Strip the skull with another tool; if it is "
            "stripped already, set --skull stripped."
        )
    return brains


def on_one_grid(scans: Scans, brains: list[Volume], strip: bool) -> Scans:
    """Resample aligned sequences once, to 1 mm on the reference's axes, around their brain.

    Args:
        brains: (X, Y, Z) bool; the brain is their union.
        strip: whether to zero everything outside it.
    """
    grid = widened(scans.reference.grid.canonical().isotropic(1), brains, _SHOWN_MM, crop=True)

    def resampled(scan: Volume) -> np.ndarray:
        return scan.on(grid) if strip else scan.interpolated(grid)

    with ThreadPoolExecutor() as pool:
        whole = dict(zip(scans.volumes, pool.map(resampled, scans.volumes.values()), strict=True))
    parts = [part.on(grid, order=0) for part in brains] if strip else list(whole.values())
    brain = reduce(np.logical_or, (part != 0 for part in parts))
    return replace(
        scans,
        volumes={name: Volume(voxels * brain, grid.affine) for name, voxels in whole.items()},
        review={name: Volume(v, grid.affine) for name, v in (whole | {"brain": brain}).items()},
    )


def _goes_on(brain: Volume, views: list[Grid], other: Grid) -> bool:
    """Tell whether a brain runs out of the views that it was found in, into another."""
    points_mm, point_ml = points_of(brain)
    for shift_mm in _BEYOND_MM * np.vstack([np.eye(3), -np.eye(3)]):
        beyond = in_view(points_mm + shift_mm, [other]) & ~in_view(points_mm + shift_mm, views)
        if np.count_nonzero(beyond) * point_ml > _MAX_MISSED_ML:
            return True
    return False
