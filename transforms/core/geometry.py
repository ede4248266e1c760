"""Voxel grids in world space, and the one function that moves voxels between them."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from nibabel import affines, orientations

from glioseg.transforms.core.interpolation import interpolate

Box = tuple[slice, ...]

# Grids whose voxel centres agree this well differ only by rounding in their headers.
TOLERANCE_VOXELS = 0.02
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM and ITK count towards the left and the back


@dataclass(frozen=True, eq=False)
class Grid:
    """Three voxel counts and the affine from voxel index to RAS millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def spacing_mm(self) -> np.ndarray:
        """Return a voxel's three sides."""
        return affines.voxel_sizes(self.affine)

    @property
    def extent_mm(self) -> np.ndarray:
        """Return the three sides of the field of view."""
        return self.spacing_mm * self.shape

    @property
    def voxel_mm3(self) -> float:
        """Return a voxel's volume, which holds for a sheared grid too."""
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    def cropped(self, box: Box) -> Self:
        """Return the grid of a box of indices, which may reach beyond this one."""
        shift = affines.from_matvec(np.eye(3), [side.start for side in box])
        return type(self)(tuple(side.stop - side.start for side in box), self.affine @ shift)

    def resized(self, shape: tuple[int, ...]) -> Self:
        """Return the same field of view, divided into other voxels."""
        step = np.divide(self.shape, shape)
        return type(self)(shape, self.affine @ affines.from_matvec(np.diag(step), (step - 1) / 2))

    def isotropic(self, spacing_mm: float) -> Self:
        """Return the same field of view, in voxels as near to cubes of this side as fit it."""
        counts = np.maximum(np.rint(self.extent_mm / spacing_mm), 1)
        return self.resized(tuple(int(count) for count in counts))

    def canonical(self) -> Self:
        """Return the same voxels, with axes running nearest to right, anterior and superior."""
        orientation = orientations.io_orientation(self.affine)
        shape = tuple(self.shape[axis] for axis in np.argsort(orientation[:, 0]))
        return type(self)(shape, self.affine @ orientations.inv_ornt_aff(orientation, self.shape))

    def indices_of(self, other: Grid) -> np.ndarray:
        """Return the affine from the other grid's voxel indices to this one's."""
        return np.linalg.solve(self.affine, other.affine)

    def box_around(self, other: Grid, margin: int = 0) -> Box:
        """Return the box of this grid's voxels whose centres may lie in the other's view.

        Args:
            margin: this many more voxels on each side, as far as this grid has them.
        """
        corners = list(product(*[(-0.5, count - 0.5) for count in other.shape]))
        reach = affines.apply_affine(self.indices_of(other), corners)
        starts = np.clip(np.ceil(reach.min(0)) - margin, 0, self.shape).astype(int)
        stops = np.clip(np.floor(reach.max(0)) + 1 + margin, starts, self.shape).astype(int)
        return tuple(map(slice, starts.tolist(), stops.tolist(), strict=True))

    def lattice_map(self, other: Grid) -> np.ndarray | None:
        """Return `indices_of` in integers if only axis order, flips and cropping differ."""
        exact = self.indices_of(other)
        rounded = np.rint(exact)
        steps = rounded[:3, :3]
        corners = np.array(list(product(*[(0, count - 1) for count in other.shape], [1])))
        on_lattice = np.abs(corners @ (exact - rounded).T).max() < TOLERANCE_VOXELS
        permutes = np.array_equal(steps @ steps.T, np.eye(3))
        return rounded.astype(int) if on_lattice and permutes else None

    def holds(self, other: Grid) -> bool:
        """Tell whether every voxel of the other grid is one of this grid's."""
        if self.lattice_map(other) is None:
            return False
        return sorted(self.cropped(self.box_around(other)).shape) == sorted(other.shape)

    def same_voxels(self, other: Grid) -> bool:
        """Tell whether the grids are one, up to axis order, flips and rounding."""
        return sorted(self.shape) == sorted(other.shape) and self.holds(other)

    def __str__(self) -> str:
        spacing = "x".join(f"{side:.3g}" for side in self.spacing_mm)
        origin = ", ".join(f"{value:.1f}" for value in self.affine[:3, 3])
        return f"{'x'.join(map(str, self.shape))} voxels of {spacing} mm from ({origin})"


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels, (X, Y, Z) or (C, X, Y, Z), with their place in the world."""

    voxels: np.ndarray
    affine: np.ndarray

    @property
    def grid(self) -> Grid:
        """Return the grid of the last three axes."""
        return Grid(self.voxels.shape[-3:], self.affine)

    def cropped(self, box: Box) -> Volume:
        """Return a view of a box of every channel, in its own place in the world."""
        return Volume(self.voxels[last_axes(box)], self.grid.cropped(box).affine)

    def on(self, target: Grid, order: int = 1) -> np.ndarray:
        """Return the voxels on another grid, with zeros where that reaches beyond this one.

        Grids on one lattice are copied exactly, or viewed. Others are interpolated: linearly, or
        by the nearest voxel with `order=0`.
        """
        lattice = self.grid.lattice_map(target)
        if lattice is not None and self.grid.holds(target):
            return _reindexed(self.cropped(self.grid.box_around(target)).voxels, lattice)
        dtype = np.float32 if order and lattice is None else self.voxels.dtype
        result = np.zeros((*target.shape[::-1], *self.voxels.shape[:-3]), dtype).T
        box = target.box_around(self.grid)
        inside, covered = result[last_axes(box)], target.cropped(box)
        if inside.size and lattice is not None:
            inside[...] = self.on(covered)
        elif inside.size:
            source = self.cropped(self.grid.box_around(covered, margin=1))
            indices = source.grid.indices_of(covered)
            for channel in np.ndindex(self.voxels.shape[:-3]):
                inside[channel] = interpolate(source.voxels[channel], indices, covered.shape, order)
        return result

    def interpolated(self, target: Grid) -> np.ndarray:
        """Return `on(target)`, but with zeros still zero, so that no halo grows around a brain."""
        if self.grid.lattice_map(target) is not None:
            return self.on(target)
        return self.on(target) * (self.on(target, order=0) != 0)


def _reindexed(voxels: np.ndarray, lattice: np.ndarray) -> np.ndarray:
    steps, leading = lattice[:3, :3], voxels.ndim - 3
    axes = np.abs(steps).argmax(axis=0) + leading
    flips = tuple(slice(None, None, step) for step in steps.sum(axis=0))
    return voxels.transpose(*range(leading), *axes)[last_axes(flips)]


def bounding_box(mask: np.ndarray, margin: int = 0) -> Box | None:
    """Return the box around an (X, Y, Z) array's non-zero voxels, or None if it has none."""
    # Collapsing the axis with the longest stride first reads the memory once, in order.
    outer = int(np.argmax(np.abs(mask.strides)))
    face = np.asarray(mask.any(axis=outer))
    if not face.any():
        return None
    profiles = [face.any(axis=1), face.any(axis=0)]
    profiles.insert(outer, mask.any(axis=tuple({0, 1, 2} - {outer})))
    hits = [np.flatnonzero(profile) for profile in profiles]
    return grown(tuple(slice(int(hit[0]), int(hit[-1]) + 1) for hit in hits), margin, mask.shape)


def last_axes(box: Box) -> tuple[Any, ...]:
    """Return the index that cuts a box out of every channel."""
    return (..., *box)


def grown(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """Return a box with a margin on each side, cut to an array of this shape."""
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, count))
        for side, count in zip(box, shape, strict=True)
    )


def hull(*boxes: Box) -> Box:
    """Return the smallest box that holds them all."""
    return tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*boxes, strict=True)
    )
