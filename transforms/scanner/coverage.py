"""How much of the brain, and of the tumour, the scans cover."""

import numpy as np

from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.scans import Scans

_MIN_CUT_MM2 = 100


def mask_warnings(scans: Scans, tumour: Volume) -> list[str]:
    """Warn where a tumour, the non-zero voxels of an (X, Y, Z) mask, reaches the scans' edge."""
    grid = scans.foreground_grid()
    inside = tumour.on(grid, order=0)
    faces = [np.count_nonzero(np.moveaxis(inside, axis, 0)[[0, -1]]) for axis in range(3)]
    if (faces * (grid.voxel_mm3 / grid.spacing_mm)).sum() < _MIN_CUT_MM2:
        return []
    return ["The tumour reaches the edge of the scans, so its volumes may be too small."]
