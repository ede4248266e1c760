"""Telling whether a scan still has its skull, from a few axial slices.

Bone is dark in every sequence and lies under a brighter scalp. So a head gets darker some
millimetres in from its surface, all the way round, and a stripped brain does not.
"""

from typing import Literal

import numpy as np
from scipy import ndimage

from glioseg.transforms.core.geometry import Volume

_PIXEL_MM = 2.0
_SHELLS = range(2, 10)  # pixels below the surface at which bone may lie
_DARK = 0.4  # of the brain's median brightness
_STRIPPED_BELOW, _SKULL_FROM = 0.2, 0.4  # the dark share of the darkest shell
_MAX_BRAIN_SECTION_MM2 = 23_000


def has_flat_background(voxels: np.ndarray) -> bool:
    sample = voxels[::4, ::4, ::4]
    return np.count_nonzero(sample) < 0.9 * sample.size


def black_level(voxels: np.ndarray) -> float:
    """Return the value of no signal: the air's, or the lowest in tissue that is z-scored."""
    sample = voxels[::3, ::3, ::3]
    if has_flat_background(voxels):
        return min(float(np.percentile(sample[sample != 0], 0.5)), 0.0) if sample.any() else 0.0
    return float(np.median(sample[np.ix_(*[[0, -1]] * 3)]))


def foreground(voxels: np.ndarray, black: float) -> np.ndarray:
    """Return where an (X, Y, Z) scan rises above its air, noisy or not."""
    bright = float(np.percentile(voxels[::2, ::2], 99.5))
    return (voxels > black + 0.08 * (bright - black)) & (voxels != 0)


def skull_evidence(scan: Volume) -> tuple[float, float]:
    """Return the dark share of the darkest shell, and the largest section in mm²."""
    slices = _axial_slices(scan)
    black = black_level(scan.voxels)
    shells, tissue, sections = [], [], [0]
    heads = np.moveaxis(foreground(slices, black), 2, 0)
    for image, head in zip(np.moveaxis(slices, 2, 0), heads, strict=True):
        head = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(head, 3), iterations=2))
        depth = ndimage.distance_transform_edt(ndimage.binary_opening(head, iterations=2))
        shells.append(np.ceil(depth[3:-3, 3:-3]).astype(int).ravel())
        tissue.append(image.ravel() - black)
        sections.append(np.count_nonzero(depth))
    shell, value = np.concatenate(shells), np.concatenate(tissue)
    if not (shell > _SHELLS[-1]).any():
        return 0.0, 0.0
    dark = value < _DARK * np.median(value[shell > _SHELLS[-1]])
    return max(float(dark[shell == n].mean()) for n in _SHELLS), max(sections) * _PIXEL_MM**2


def skull_verdict(scan: Volume) -> Literal["on", "stripped", "unsure"]:
    darkness, section_mm2 = skull_evidence(scan)
    if darkness >= _SKULL_FROM:
        return "on"
    plausible = section_mm2 <= _MAX_BRAIN_SECTION_MM2
    return "stripped" if darkness < _STRIPPED_BELOW and plausible else "unsure"


def _axial_slices(scan: Volume) -> np.ndarray:
    """Return (X, Y, up to 3) at 2 mm, from the upper half of the head, above the eyes."""
    upright = scan.grid.canonical()
    voxels = scan.on(upright)
    column = voxels[::4, ::4]
    areas = foreground(column, black_level(scan.voxels)).sum(axis=(0, 1))
    top = np.flatnonzero(areas >= 0.25 * areas.max())[-1]
    heights = np.rint(top - np.array([25, 37, 50]) / upright.spacing_mm[2])
    width, depth, _ = upright.isotropic(_PIXEL_MM).shape
    rows, columns = (
        ((np.arange(count) + 0.5) * full / count).astype(int)
        for count, full in zip((width, depth), upright.shape, strict=False)
    )
    lowest = np.flatnonzero(areas >= 0.6 * areas.max())[0]
    chosen = np.unique(np.clip(heights, min(lowest, top), top).astype(int))
    return voxels[np.ix_(rows, columns, chosen)].astype(np.float32)
