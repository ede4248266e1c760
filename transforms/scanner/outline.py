"""Where a scan has signal, judged on a coarse sample of its voxels.

Nothing here depends on the voxels' declared size, which may be wrong.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glioseg.transforms.core.geometry import Box, Volume

_SAMPLES = 60  # along the longest side
_FAINT = 0.06  # of the brightest tissue
_NOISE_LIMIT = 4  # standard deviations
_MAX_AIR_SPREAD = 0.05  # of the scan's range
_STRAY = 0.02  # a plane with less than this share of the largest section holds only specks


@dataclass(frozen=True, eq=False)
class Outline:
    """A scan's coarse sample, and the levels that tell its tissue from the air.

    Attributes:
        scan: (X, Y, Z), with its axes turned to run right, anterior and superior.
        steps: the sample holds every so-many-th voxel along each axis.
        sample: (x, y, z) float32.
        air: the background's value.
        noise: its standard deviation; zero where it is flat, or the scan shows none.
        darkest: the lowest value but for outliers.
        brightest: the highest.
    """

    scan: Volume
    steps: np.ndarray
    sample: np.ndarray
    air: float
    noise: float
    darkest: float
    brightest: float

    @property
    def signed(self) -> bool:
        """Tell whether tissue lies on both sides of the air's value, as after z-scoring."""
        return self.air - self.darkest > 0.25 * (self.brightest - self.air) + 2 * self.noise

    def tissue_in(self, voxels: np.ndarray) -> np.ndarray:
        """Return which of some of the scan's voxels stand out from the air."""
        limit = _NOISE_LIMIT * self.noise
        if self.signed:
            return np.abs(voxels - np.float32(self.air)) > limit
        return voxels > self.air + max(limit, _FAINT * (self.brightest - self.air))

    def above_black(self, voxels: np.ndarray) -> np.ndarray:
        """Return some of the scan's voxels as float32, shifted so that no signal is about zero."""
        if not self.signed:
            return voxels.astype(np.float32) - np.float32(self.air)
        return (voxels.astype(np.float32) - np.float32(self.darkest)) * self.tissue_in(voxels)

    @cached_property
    def signal(self) -> Volume:
        """Return the sample's non-zero voxels, as (x, y, z) bool."""
        return Volume(self.sample != 0, self.tissue.affine)

    @cached_property
    def tissue(self) -> Volume:
        """Return the sample's tissue, as (x, y, z) bool."""
        return Volume(self.tissue_in(self.sample), self.scan.affine @ np.diag([*self.steps, 1]))

    @cached_property
    def sections(self) -> list[np.ndarray]:
        """Return, for each axis, the number of tissue samples in each plane across it."""
        return plane_counts(self.tissue.voxels)

    @cached_property
    def box(self) -> Box:
        """Return the box around the sample's tissue, leaving out specks."""
        return solid_box(self.sections)

    def in_scan(self, box: Box, margin: int = 1) -> Box:
        """Return a box of the sample, widened by some samples, as a box of the scan."""
        return tuple(
            slice(max((side.start - margin) * step, 0), min((side.stop - 1 + margin) * step + 1, n))
            for side, step, n in zip(box, self.steps.tolist(), self.scan.grid.shape, strict=True)
        )


def outline_of(scan: Volume) -> Outline:
    """Sample an (X, Y, Z) scan, and find its air in the corners."""
    grid = scan.grid.canonical()
    upright = Volume(scan.on(grid), grid.affine)
    steps = np.rint(grid.extent_mm.max() / _SAMPLES / grid.spacing_mm).astype(int)
    steps = np.clip(steps, 1, np.maximum(np.array(grid.shape) // 16, 1))
    sample = upright.voxels[:: steps[0], :: steps[1], :: steps[2]].astype(np.float32)
    values = np.sort(sample, axis=None)
    darkest, brightest = (float(values[end]) for end in (values.size // 1000, -values.size // 1000))
    ends = [np.r_[: n // 10 + 1, n - n // 10 - 1 : n] for n in sample.shape]
    corners = np.sort(sample[np.ix_(*ends)], axis=None)
    air = float(corners[corners.size // 2])
    # Percentiles, not the standard deviation: a neck or a shoulder may reach into a corner.
    noise = float(np.sort(np.abs(corners - air))[int(0.68 * corners.size)])
    is_dark = air < 0.2 * brightest or air - darkest < _NOISE_LIMIT * noise
    if not is_dark or noise > _MAX_AIR_SPREAD * (brightest - darkest):
        air = noise = 0.0  # the corners hold tissue
    return Outline(upright, steps, sample, air, noise, darkest, brightest)


def plane_counts(mask: np.ndarray) -> list[np.ndarray]:
    """Return, for each axis of an (X, Y, Z) bool array, how many are true in each plane."""
    face = mask.sum(axis=2, dtype=np.int32)
    return [face.sum(axis=1), face.sum(axis=0), mask.sum(axis=(0, 1), dtype=np.int32)]


def solid_box(sections: list[np.ndarray]) -> Box:
    """Return the box of the planes that hold more than specks; the whole, where all are empty."""
    solid = [np.flatnonzero(counts >= _STRAY * counts.max()) for counts in sections]
    return tuple(slice(int(planes[0]), int(planes[-1]) + 1) for planes in solid)
