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
_CELL = 4  # neighbours within a cell of so many voxels share one first query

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

    @cached_property
    def leaders(self) -> np.ndarray:
        """Return, for each element, the index of the one that stands for its whole cell."""
        cells = self.corners // _CELL
        keys = np.ravel_multi_index(tuple(cells.T), tuple(cells.max(axis=0) + 1))
        table = np.empty(keys.max() + 1, np.intp)
        table[keys] = np.arange(len(keys))
        return table[keys]

    def labels_in(self, numbered: np.ndarray) -> np.ndarray:
        """Return each element's number, from a map that numbers the mask's voxels."""
        if numbered.max() == 1:
            return np.ones(len(self.corners), numbered.dtype)
        padded = np.pad(numbered, 1)
        steps = np.array(padded.strides) // padded.itemsize
        flat, first = padded.ravel(order="K"), self.corners @ steps
        return np.maximum.reduce([flat[first + steps @ shift] for shift in np.ndindex(2, 2, 2)])

    def part(self, chosen: np.ndarray) -> Surface:
        """Return the chosen elements; this very surface, with its tree, if they are all."""
        if chosen.all():
            return self
        return Surface(self.corners[chosen], self.areas_mm2[chosen], self.spacing_mm)


def surface_of(mask: np.ndarray, spacing_mm: Spacing) -> Surface:
    """Return the surface of an (X, Y, Z) boolean mask."""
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
    pair = _Distances(one, other), _Distances(other, one)
    # Only the larger percentile matters, so the smaller is seldom needed exactly.
    larger, smaller = sorted(pair, key=lambda each: -each.high_mm)
    return smaller.percentile_over(larger.percentile_over(0.0))


class _Distances:
    """Bounds on each element's distance to another surface, made exact only where that matters.

    An element is no further off than the nearest point of its cell's leader, and no nearer than
    the leader less its own distance from it.
    """

    def __init__(self, source: Surface, target: Surface) -> None:
        self.source, self.target = source, target
        points, leaders = source.points_mm, source.leaders
        leading = np.flatnonzero(leaders == np.arange(len(leaders)))
        exact, nearest = np.empty(len(points)), np.empty(len(points), np.intp)
        exact[leading], nearest[leading] = target.tree.query(points[leading])
        self.upper = _lengths(points - target.points_mm.take(nearest[leaders], axis=0))
        self.lower = exact[leaders] - _lengths(points - points.take(leaders, axis=0))
        self.high_mm = self._percentile(self.upper)

    def percentile_over(self, floor_mm: float) -> float:
        """Return the exact 95th percentile, or `floor_mm` if that is larger."""
        # The farthest tenth mostly settles it; then come all that could still be farther.
        for bounds, share in ((self.upper, 0.9), (self.lower, 0.95)):
            if self.high_mm <= floor_mm:
                return floor_mm
            past = self.upper > max(self._percentile(bounds, share), floor_mm)
            open_ = np.flatnonzero(past & (self.lower <= self.high_mm) & (self.lower < self.upper))
            exact = self.target.tree.query(self.source.points_mm.take(open_, axis=0))[0]
            self.lower[open_] = self.upper[open_] = exact
            self.high_mm = self._percentile(self.upper)
        return max(self.high_mm, floor_mm)

    def _percentile(self, distances: np.ndarray, share: float = 0.95) -> float:
        order = np.argsort(distances)
        areas = np.cumsum(self.source.areas_mm2[order])
        return float(distances[order[np.searchsorted(areas, share * areas[-1])]])


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
