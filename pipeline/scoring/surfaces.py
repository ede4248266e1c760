"""HD95 as DeepMind's surface-distance library defines it, computed on the surfaces alone.

That library takes distance transforms of the whole volume. Here the same surface elements, with
its own table of their areas, go into a k-d tree.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree
from surface_distance.lookup_tables import create_table_neighbour_code_to_surface_area

from glioseg.transforms.core.geometry import bounding_box

EMPTY_HD95_MM = 374.0  # BraTS 2023's figure where exactly one mask is empty
_SLACKS = (2.0, 0.2, 0.0)

Spacing = tuple[float, ...]

_areas_by_code = lru_cache(16)(create_table_neighbour_code_to_surface_area)


@dataclass(frozen=True, eq=False)
class Surface:
    """Elements at the voxel corners that have both mask and background around them."""

    corners: np.ndarray  # (N, 3) indices; corner i lies between voxels i - 1 and i
    areas_mm2: np.ndarray
    spacing_mm: Spacing

    @cached_property
    def points_mm(self) -> np.ndarray:
        return self.corners * np.array(self.spacing_mm)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points_mm, leafsize=32, balanced_tree=False, compact_nodes=False)

    def labels_in(self, padded: np.ndarray) -> np.ndarray:
        """Return each element's label, from a map padded by one voxel that labels the mask."""
        steps = np.array(padded.strides) // padded.itemsize
        flat, first = padded.ravel(order="K"), self.corners @ steps
        return np.maximum.reduce([flat[first + steps @ shift] for shift in np.ndindex(2, 2, 2)])

    def part(self, chosen: np.ndarray) -> "Surface":
        return Surface(self.corners[chosen], self.areas_mm2[chosen], self.spacing_mm)


def surface_of(mask: np.ndarray, spacing_mm: Spacing) -> Surface:
    box = bounding_box(mask) or (slice(0, 1),) * 3
    codes = np.pad(mask[box], 1).view(np.uint8)
    # Each corner's eight voxels as the bits of one byte, gathered an axis at a time.
    codes = codes[:, :, :-1] * np.uint8(2) + codes[:, :, 1:]
    codes = codes[:, :-1] * np.uint8(4) + codes[:, 1:]
    codes = codes[:-1] * np.uint8(16) + codes[1:]
    flat = codes.ravel()
    found = np.flatnonzero(flat + np.uint8(1) > 1)  # neither 0 nor 255
    corners = np.column_stack(np.unravel_index(found, codes.shape)) + [side.start for side in box]
    return Surface(corners, _areas_by_code(spacing_mm)[flat[found]], spacing_mm)


def hd95_mm(one: Surface, other: Surface) -> float:
    """Return the larger directed 95th percentile: 0 if both are empty, 374 if one is."""
    if not (len(one.corners) and len(other.corners)):
        return EMPTY_HD95_MM if len(one.corners) or len(other.corners) else 0.0
    return max(_directed_mm(one, other), _directed_mm(other, one))


def _directed_mm(source: Surface, target: Surface) -> float:
    """Return the exact percentile, with exact distances only for the points that could be it."""
    needed = 0.95 * source.areas_mm2.sum()
    open_ = np.arange(len(source.corners))
    for slack in _SLACKS:
        # The tree answers up to 1 + slack times too far, and the sooner the more slack it has.
        distances = target.tree.query(source.points_mm[open_], eps=slack)[0]
        order = np.argsort(distances)
        rank = np.searchsorted(np.cumsum(source.areas_mm2[open_[order]]), needed)
        percentile = distances[order[min(int(rank), len(order) - 1)]]
        nearer = distances * (1 + slack) < percentile
        needed -= source.areas_mm2[open_[nearer]].sum()
        open_ = open_[~nearer & (distances <= percentile * (1 + slack))]
    return float(percentile)
