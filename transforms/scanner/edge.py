"""Telling whether a tumour runs out of the scans."""

import numpy as np
from nibabel.affines import apply_affine

from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.core.scans import Scans
from glioseg.transforms.scanner.coverage import sequence_views
from glioseg.transforms.scanner.views import in_view

_MIN_TUMOUR_CUT_MM2 = 50
_MIN_BRAIN_CUT_MM2 = 1500  # a whole brain touches its own box with less than this


def mask_warnings(scans: Scans, tumour: Volume) -> list[str]:
    """Warn where a tumour reaches the edge of what the scans cover.

    Args:
        scans: as they were segmented.
        tumour: (X, Y, Z) on any grid, non-zero in the tumour.
    """
    if "coverage" in scans.overruled:
        return []
    cuts = _cuts_mm2(tumour, scans) >= _MIN_TUMOUR_CUT_MM2
    if cuts.any() and _cuts_mm2(scans.brain(), scans)[cuts].max() >= _MIN_BRAIN_CUT_MM2:
        return ["The tumour reaches the edge of the scans, so its volumes may be too small."]
    return []


def _cuts_mm2(mask: Volume, scans: Scans) -> np.ndarray:
    """Return the area with which a mask meets the edge of the scans, on each of six sides."""
    box, whole = bounding_box(mask.voxels), scans.header.grid
    if box is None:
        return np.zeros(6)
    grid, areas = whole.cropped(whole.box_around(mask.grid.cropped(box))), []
    if 0 in grid.shape:
        return np.zeros(6)
    inside = mask.on(grid, order=0) != 0
    limits = [[whole], [*sequence_views(scans).values()]]
    if not scans.review:  # brains that came stripped may have been cut, and padded with zeros
        limits.append([scans.foreground_grid])
    for axis, spacing_mm in enumerate(grid.spacing_mm):
        lines = np.moveaxis(inside, axis, 0)
        hit = lines.any(axis=0)
        for beyond in (lines.argmax(axis=0) - 1, len(lines) - lines[::-1].argmax(axis=0)):
            indices = np.insert(np.argwhere(hit), axis, beyond[hit], axis=1)
            points_mm = apply_affine(grid.affine, indices)
            seen = np.all([in_view(points_mm, grids) for grids in limits], axis=0)
            areas.append(np.count_nonzero(~seen) * grid.voxel_mm3 / spacing_mm)
    return np.array(areas)
