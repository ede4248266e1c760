"""Numbering the connected parts of a mask."""

from typing import Literal

import cc3d
import numpy as np


def components(mask: np.ndarray, connectivity: Literal[6, 26] = 26) -> tuple[np.ndarray, int]:
    """Return a boolean (X, Y, Z) mask's parts, numbered from 1, and how many there are."""
    # As bytes, because cc3d's own path for booleans fails on a mask that is one row of voxels.
    return cc3d.connected_components(mask.view(np.uint8), connectivity=connectivity, return_N=True)
