"""Telling whether a scan still has its skull, from a few axial slices.

Bone is dark in every sequence and lies under a brighter scalp. So nearly every ray into a head
crosses a dark gap just below the surface; into a stripped brain, only those that meet a sulcus do.
"""

from typing import Literal

import numpy as np
from scipy import ndimage

from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.scanner.background import black_level, foreground

_REACH_MM, _DEPTH_MM, _GAP_WITHIN_MM = 140, 30, 18
_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)
# (2, ray, step): offsets from a slice's centre, running inwards.
_RAYS_MM = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])[..., None] * np.arange(_REACH_MM, 0, -1)
_DARK = 0.45  # a gap's brightness, against that on either side of it
_STRIPPED_BELOW, _SKULL_FROM = 0.62, 0.72  # shares of the rays
_MIN_HEAD_SECTION_MM2, _MAX_BRAIN_SECTION_MM2 = 8_000, 23_000


def skull_evidence(scan: Volume) -> tuple[float, float]:
    """Return the share of rays into the scan that cross a dark gap, and its section in mm²."""
    black = black_level(scan.voxels)
    slices, spacing_mm = _axial_slices(scan, black)
    heads = foreground(slices, black)
    gaps, sections = [], [0.0]
    for index in np.flatnonzero(heads.any(axis=(0, 1))):
        head, centre = heads[..., index], np.argwhere(heads[..., index]).mean(axis=0)
        points = centre[:, None, None] + _RAYS_MM / spacing_mm[:2, None, None]
        brightness = np.maximum(slices[..., index] - black, 0) * (slices[..., index] != 0)
        inside = ndimage.map_coordinates(head, points, order=0)
        radii_mm = _REACH_MM - (inside[:, :-1] & inside[:, 1:]).argmax(axis=1)
        depths = (_REACH_MM - radii_mm)[:, None] + np.arange(_DEPTH_MM)
        rays = ndimage.map_coordinates(brightness, points, order=1)
        rays = np.take_along_axis(rays, np.minimum(depths, _REACH_MM - 1), axis=1)
        outer = np.maximum.accumulate(rays, axis=1)
        inner = np.maximum.accumulate(rays[:, ::-1], axis=1)[:, ::-1]
        gaps.append((rays < _DARK * np.minimum(outer, inner))[:, :_GAP_WITHIN_MM].any(axis=1))
        sections.append(np.pi * np.mean(np.square(radii_mm * inside.any(axis=1))))
    return float(np.mean(gaps)) if gaps else 0.0, float(max(sections))


def skull_verdict(scan: Volume) -> Literal["on", "stripped", "unsure"]:
    """Judge a scan whose background is zero."""
    gaps, section_mm2 = skull_evidence(scan)
    if section_mm2 < _MIN_HEAD_SECTION_MM2:
        return "stripped"
    if gaps >= _SKULL_FROM:
        return "on"
    plausible = section_mm2 <= _MAX_BRAIN_SECTION_MM2
    return "stripped" if gaps < _STRIPPED_BELOW and plausible else "unsure"


def _axial_slices(scan: Volume, black: float) -> tuple[np.ndarray, np.ndarray]:
    """Return (X, Y, up to 3) from the upper half of the head, above the eyes, and the spacing."""
    upright = scan.grid.canonical()
    voxels = scan.on(upright)
    areas = foreground(voxels[::6, ::6], black).sum(axis=(0, 1))
    top = np.flatnonzero(areas >= 0.25 * areas.max())[-1]
    lowest = np.flatnonzero(areas >= 0.6 * areas.max())[0]
    heights = np.rint(top - np.array([25, 37, 50]) / upright.spacing_mm[2])
    chosen = np.unique(np.clip(heights, lowest, top).astype(int))
    return np.stack([voxels[..., k] for k in chosen], axis=2).astype(np.float32), upright.spacing_mm
