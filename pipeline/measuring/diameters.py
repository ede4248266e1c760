"""RANO's two diameters of an enhancing lesion."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import REGION_DEPTHS

_ANGLES = np.radians(np.arange(0, 180, 3))  # a width taken 1.5 degrees off is 0.03% short
_WITHIN_SLICE = np.pad(np.ones((3, 3, 1), bool), [(0, 0), (0, 0), (1, 1)])
_STEP_PIXELS = 0.25
# How far an edge lies from its pixel's centre. A longest diameter joins the two pixels that stick
# out most, so at 0.5 those of ellipses come out half a pixel too long.
_EDGE_PIXELS = 0.35


class Diameters(NamedTuple):
    """Two lengths in one axial slice, at right angles to each other."""

    longest_mm: float = 0.0
    perpendicular_mm: float = 0.0


def rano_diameters(depths: Volume) -> Diameters:
    """Return the longest axial diameter of enhancing tumour, and the longest at right angles to it.

    Axial slices are those of the mask's own grid, along its axis nearest to head-to-foot. A
    diameter runs between the outer edges of one piece of core: it may cross the necrosis inside a
    ring, but never joins two separate foci. Both are 0 without enhancing tumour.

    Args:
        depths: (X, Y, Z) depths of one lesion.
    """
    grid = depths.grid.canonical()
    voxels = np.pad(depths.on(grid), [(1, 1), (1, 1), (0, 0)])
    enhancing = voxels >= REGION_DEPTHS["ET"]
    if not enhancing.any():
        return Diameters()
    pieces = ndimage.label(voxels >= REGION_DEPTHS["TC"], _WITHIN_SLICE)[0] * enhancing
    # The slice's two axes in millimetres, as a 2x2 matrix; it holds for sheared grids too.
    to_mm = np.linalg.qr(grid.affine[:3, :2]).R
    edges, owners = _edges(pieces)
    points_mm = edges[:, :2] @ to_mm.T
    owner, direction = _widest(points_mm, owners)
    own = owners == owner
    reach = points_mm[own] @ direction
    line = points_mm[own][reach.argmax()] - points_mm[own][reach.argmin()]
    longest = float(np.linalg.norm(line))
    section = pieces[..., int(edges[own][0, 2])] == owner
    return Diameters(longest, min(_longest_chord(section, to_mm, points_mm[own], line), longest))


def _edges(pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) points on the pieces' outlines, and the piece of each, sorted by piece."""
    points, owners = [], []
    for axis in (0, 1):
        after = np.roll(pieces, -1, axis)
        where = np.nonzero(pieces != after)
        shift = np.where(pieces[where] > 0, _EDGE_PIXELS, 1 - _EDGE_PIXELS)
        points.append(np.transpose(where) + np.outer(shift, np.eye(3)[axis]))
        owners.append(np.maximum(pieces[where], after[where]))
    order = np.argsort(np.concatenate(owners), kind="stable")
    return np.concatenate(points)[order], np.concatenate(owners)[order]


def _widest(points_mm: np.ndarray, owners: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the piece with the greatest width in any direction, and that direction."""
    names, starts = np.unique(owners, return_index=True)
    best = (0.0, 0, np.zeros(2))
    for direction in np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1):
        reach = points_mm @ direction
        widths = np.maximum.reduceat(reach, starts) - np.minimum.reduceat(reach, starts)
        if widths.max() > best[0]:
            best = (widths.max(), int(names[widths.argmax()]), direction)
    return best[1:]


def _longest_chord(
    section: np.ndarray, to_mm: np.ndarray, outline_mm: np.ndarray, line: np.ndarray
) -> float:
    """Return the longest distance between a section's outer edges, at right angles to `line`."""
    axes = np.array([line, [-line[1], line[0]]]) / np.linalg.norm(line)
    step_mm = _STEP_PIXELS * np.abs(np.diag(to_mm)).min()
    turned = outline_mm @ axes.T
    margin_mm = np.abs(to_mm).max() / 2
    start, size = turned.min(0) - margin_mm, np.ptp(turned, axis=0) + 2 * margin_mm
    steps, to_pixels = np.array([2 * step_mm, step_mm]), np.linalg.solve(to_mm, axes.T)
    shape = tuple(np.ceil(size / steps).astype(int))
    samples = ndimage.affine_transform(
        section.astype(np.float32), to_pixels * steps, to_pixels @ start, shape, order=1
    )
    inside = samples[(samples >= 0.5).any(axis=1)] >= 0.5
    spans = shape[1] - inside.argmax(axis=1) - inside[:, ::-1].argmax(axis=1)
    return float(spans.max(initial=1) * step_mm)
