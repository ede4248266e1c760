"""Checking that a brain is whole, and of a size that people's brains have."""

from collections.abc import Iterable, Sequence

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume
from glioseg.transforms.scanner.outline import Outline, plane_counts, solid_box
from glioseg.transforms.scanner.views import in_view, points_of

_MIN_SIDE_MM, _MAX_SIDE_MM = 82, 230
_MIN_ML, _MAX_ML = 600, 2500
_MIN_SLAB_MM = 30
_CUT = 0.4  # an end plane with this share of the largest section was cut; a whole brain tapers
_DIRECTIONS = ("left to right", "front to back", "top to bottom")


def require_no_crop(outlines: Iterable[Outline]) -> None:
    """Refuse scans that all show only a block from inside a brain."""
    for outline in outlines:
        sides_mm, cut = _sides(outline.tissue)
        if np.count_nonzero(cut & (sides_mm < 1.25 * _MIN_SIDE_MM)) < 2:
            return
    raise InputError(
        f"its scans are a crop of {_dimensions(sides_mm)} from inside the brain, and the model "
        "judges tissue against the whole brain. Give the uncropped scans, or set "
        "--overrule coverage."
    )


def require_plausible_size(brain: Volume, views: Sequence[Grid], header: Grid) -> None:
    """Refuse a brain that is too large, or too small along an axis on which it was not cut.

    Args:
        brain: a coarse (X, Y, Z) bool mask, with axes in RAS order.
        views: those of the heads that it was extracted from, if it was.
        header: the grid whose voxel size is to blame.
    """
    sides_mm, cut = _sides(brain, views)
    volume_ml = np.count_nonzero(brain.voxels) * brain.grid.voxel_mm3 / 1000
    small = sides_mm < np.where(cut, _MIN_SLAB_MM, _MIN_SIDE_MM)
    large = sides_mm.max() > _MAX_SIDE_MM or volume_ml > _MAX_ML
    if large or small.any() or (volume_ml < _MIN_ML and not cut.any()):
        spacing = "x".join(f"{side:.3g}" for side in header.spacing_mm)
        raise InputError(
            f"with voxels of {spacing} mm its brain measures {_dimensions(sides_mm)} and "
            f"{volume_ml:.0f} mL, an implausible size; an adult's is near 135x170x135 mm and "
            "1400 mL. Repair the voxel size in the headers. If it is right, as for an infant, an "
            "animal or a thin slab, set --overrule size."
        )


def slab_warnings(brain: Volume, views: Sequence[Grid]) -> list[str]:
    """Warn of each axis along which the scans end far short of a whole brain."""
    sides_mm, cut = _sides(brain, views)
    return [
        f"The scans cover only {sides_mm[axis]:.0f} mm of the brain from {_DIRECTIONS[axis]}: "
        "they are cut short, or their voxel size is wrong."
        for axis in np.flatnonzero(cut & (sides_mm < 1.15 * _MIN_SIDE_MM))
    ]


def _sides(brain: Volume, views: Sequence[Grid] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Return a brain's three extents in mm, and whether it was cut at either end of each."""
    sections = plane_counts(brain.voxels)
    box = solid_box(sections)
    ends = zip(sections, box, strict=True)
    cut = np.array([max(c[s.start], c[s.stop - 1]) >= _CUT * c.max() for c, s in ends])
    if views:  # brain extraction rounds a cut off, so there it is the views that tell
        points_mm, _ = points_of(brain)
        for axis, step_mm in enumerate(2 * brain.affine[:3, :3].T):
            cut[axis] |= not in_view(np.r_[points_mm + step_mm, points_mm - step_mm], views).all()
    return brain.grid.cropped(box).extent_mm, cut


def _dimensions(sides_mm: np.ndarray) -> str:
    return "x".join(f"{side:.0f}" for side in sides_mm) + " mm"
