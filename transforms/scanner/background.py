"""Telling a head or a brain from the air around it."""

import numpy as np
from scipy import ndimage

from glioseg.transforms.core.geometry import Volume

_NOISE_LIMIT = 4  # standard deviations
_FAINT = 0.08  # of the brightest tissue


def without_noise(scan: Volume) -> Volume:
    """Return the scan with its air at zero; one that has it there already comes back itself."""
    ends = [np.r_[: n // 10 + 1, n - n // 10 - 1 : n] for n in scan.grid.shape]
    air = scan.voxels[np.ix_(*ends)]
    if np.count_nonzero(air) < 0.02 * air.size:
        return scan
    level = np.float32(np.median(air))
    # A percentile, not the standard deviation: a neck or a shoulder may reach into a corner.
    limit = _NOISE_LIMIT * np.percentile(np.abs(air - level), 68)
    voxels = scan.voxels.astype(np.float32) - level
    signal = np.abs(voxels) > max(limit, 0.25 * _FAINT * _brightest(voxels))
    solid = ndimage.uniform_filter(signal.astype(np.float32), 3) > 0.5
    return Volume(voxels * ndimage.binary_fill_holes(solid), scan.affine)


def black_level(voxels: np.ndarray) -> float:
    """Return the value of no signal: zero, or less where the tissue is z-scored."""
    sample = voxels[::5, ::5, ::3]
    return min(float(np.percentile(sample[sample != 0], 0.5)), 0.0) if sample.any() else 0.0


def foreground(voxels: np.ndarray, black: float) -> np.ndarray:
    """Return where an (X, Y, Z) scan is more than faint."""
    return (voxels > black + _FAINT * (_brightest(voxels) - black)) & (voxels != 0)


def _brightest(voxels: np.ndarray) -> float:
    return float(np.percentile(voxels[::3, ::3, :: 1 + voxels.shape[2] // 50], 99.5))
