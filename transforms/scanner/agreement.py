"""Telling whether two scans are aligned, from whether their edges coincide.

Edges inside the head are compared by their direction alone, so the sequences' contrasts matter
little; and the rim is left out, since scans that were cut with one mask agree there regardless.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.scanner.outline import Outline

_POINTS = 3000
_RIM_MM = 10
_TRIAL_MM = 4  # the trial shifts; a scan that is off by half of this fits one of them better
_STEP_MM = 1.3  # an edge is the difference across twice this
_MATCHING, _SHARP = 1.06, 1.1  # docs/scanner.md gives the record of these limits
_CLEARLY_BETTER = 1.04
_AXES = np.eye(3, dtype=np.intp)


class Agreement(NamedTuple):
    """How well edges coincide as two scans lie, and after six trial shifts of one."""

    score: float
    trials: np.ndarray

    @property
    def sharpness(self) -> float:
        """Return how many times better the scans fit than when shifted; 1 if they are unrelated."""
        return self.score / float(self.trials.mean()) if self.trials.all() else 1.0

    @property
    def matches(self) -> bool:
        """Tell whether the scans show the same anatomy, in roughly the same place."""
        return self.sharpness > _MATCHING

    @property
    def is_best(self) -> bool:
        """Tell whether they match, and no trial shift fits clearly better."""
        return self.matches and bool(self.trials.max() < _CLEARLY_BETTER * self.score)

    @property
    def is_aligned(self) -> bool:
        """Tell whether they fit so well that no search for a better fit is needed."""
        return self.is_best and self.sharpness > _SHARP


class Edges:
    """A scan's edges at points inside it, against which other scans are measured."""

    def __init__(self, outline: Outline) -> None:
        inside = interior(outline)
        indices = np.argwhere(inside.voxels)
        indices = indices[:: max(len(indices) // _POINTS, 1)]
        self.points_mm = indices @ inside.affine[:3, :3].T + inside.affine[:3, 3]
        self._directions = _directions(outline.scan, self.points_mm, np.zeros((1, 3), np.intp))

    def agreement(self, other: Volume) -> Agreement:
        """Measure an (X, Y, Z) scan on any grid, where its affine puts it."""
        shifts = np.diag(np.maximum(np.rint(_TRIAL_MM / other.grid.spacing_mm), 1)).astype(np.intp)
        theirs = _directions(other, self.points_mm, np.vstack([[0, 0, 0], shifts, -shifts]))
        # Only points that the other scan covers after every shift count, or its end would decide.
        covered = theirs.any(axis=2).all(axis=0)
        scores = np.square((theirs * self._directions).sum(axis=2))[:, covered].sum(axis=1)
        scores = scores / covered.sum() if covered.sum() >= 100 else np.zeros(len(scores))
        return Agreement(float(scores[0]), scores[1:])


def moved(scan: Volume, motion: np.ndarray) -> Volume:
    """Align a scan by its affine alone, given the motion from the reference to it."""
    return Volume(scan.voxels, np.linalg.solve(motion, scan.affine))


def interior(outline: Outline) -> Volume:
    """Return the part of a scan's sample that lies well inside its outermost tissue."""
    tissue = outline.tissue.cropped(outline.box)
    inside = np.ones_like(tissue.voxels)
    for axis in (0, 1):  # what has tissue on either side; bone and fluid are dark
        for step in (1, -1):
            lines = np.moveaxis(tissue.voxels, axis, 0)[::step]
            np.moveaxis(inside, axis, 0)[::step] &= np.logical_or.accumulate(lines)
    rim = np.minimum(np.rint(_RIM_MM / tissue.grid.spacing_mm), np.array(inside.shape) // 10)
    eroded = ndimage.minimum_filter(inside, 2 * rim.astype(int) + 1, mode="constant")
    return Volume(eroded, tissue.affine)


def _directions(scan: Volume, points_mm: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return (S, N, 3) gradients at points shifted by (S, 3) voxels; strong ones are 1 long."""
    to_index, limits = np.linalg.inv(scan.affine), np.array(scan.grid.shape) - 1
    centres = np.rint(points_mm @ to_index[:3, :3].T + to_index[:3, 3]).astype(np.intp)
    steps = np.maximum(np.rint(_STEP_MM / scan.grid.spacing_mm), 1).astype(np.intp)
    offsets = shifts[:, None, None] + np.stack([_AXES * steps, -_AXES * steps])  # (S, 2, 3, 3)
    indices = [centres[:, axis] + offsets[..., axis, None] for axis in range(3)]
    values = scan.voxels[tuple(map(np.clip, indices, (0, 0, 0), limits, strict=True))].astype(
        np.float32
    )
    gradients = (values[:, 0] - values[:, 1]).swapaxes(1, 2) / steps @ to_index[:3, :3]
    gradients *= ((centres >= 0) & (centres <= limits)).all(axis=1, keepdims=True)
    squares = np.square(gradients).sum(axis=2, keepdims=True)
    typical = np.median(squares[0][squares[0] > 0]) if squares[0].any() else 1
    return gradients / np.sqrt(squares + typical)
