"""A brain's volume, and its own midline."""

from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from glioseg.transforms.core.geometry import Volume

_WORKING_MM = 4
_BLUR_MM = 4
_POINTS = 500
_START_DEGREES = np.arange(-30, 31, 15)
_STARTS, _ROUNDS = 3, 10
_TILT_COST = 0.02  # where several planes fit alike, as in a ball, the header's left and right win
_RADIUS_MM = 60  # turning the plane by 1/60 moves it at the cortex as far as shifting it by 1 mm


class Brain(NamedTuple):
    """The midline is the plane `normal @ point == offset_mm`, in RAS; `normal` points right."""

    volume_ml: float | None
    normal: list[float]
    offset_mm: float

    def is_left(self, points_mm: np.ndarray) -> np.ndarray:
        """Tell which of (N, 3) RAS points lie in the patient's left hemisphere."""
        return points_mm @ self.normal < self.offset_mm


def measure_brain(brain: Volume) -> Brain:
    """Measure an (X, Y, Z) mask of the brain.

    The midline is the plane in which the brain's outline best mirrors itself. A tumour can push
    the inner structures aside, but not the skull.
    """
    volume_ml = int(np.count_nonzero(brain.voxels)) * brain.grid.voxel_mm3 / 1000
    outline = _Outline(brain)
    slopes = np.tan(np.radians(_START_DEGREES)) * _RADIUS_MM
    starts = sorted((np.array([y, z, 0]) for y in slopes for z in slopes), key=outline.error)
    plane = min(map(outline.fitted, starts[:_STARTS]), key=outline.error)
    normal = _normal(plane)
    return Brain(round(volume_ml, 1), normal.tolist(), float(normal @ outline.centre_mm + plane[2]))


class _Outline:
    """A coarse, blurred copy of the brain, and points on its edge."""

    def __init__(self, brain: Volume) -> None:
        steps = np.maximum(np.rint(_WORKING_MM / brain.grid.spacing_mm), 1).astype(int)
        coarse = np.pad(brain.voxels[tuple(slice(None, None, step) for step in steps)] != 0, 2)
        affine = brain.affine @ np.diag([*steps, 1])
        affine[:3, 3] = apply_affine(affine, (-2, -2, -2))
        blur = _BLUR_MM / (steps * brain.grid.spacing_mm)
        self._field = ndimage.gaussian_filter(coarse.astype(np.float32), blur, truncate=2)
        self._to_indices = np.linalg.inv(affine)
        self.centre_mm = apply_affine(affine, np.argwhere(coarse).mean(axis=0))
        edge = np.argwhere(np.abs(self._field / self._field.max() - 0.5) <= 0.25)
        edge = edge[:: len(edge) // _POINTS + 1]
        self._values, self._points_mm = self._field[tuple(edge.T)], apply_affine(affine, edge)

    def fitted(self, plane: np.ndarray) -> np.ndarray:
        """Improve a plane by Gauss-Newton: importing scipy.optimize would take longer."""
        for _ in range(_ROUNDS):
            errors = self._mismatch(plane)
            slopes = np.stack([self._mismatch(plane + nudge) - errors for nudge in np.eye(3)], 1)
            step = np.linalg.lstsq(slopes, errors)[0].clip(-10, 10)
            plane = plane - step
            if np.abs(step).max() < 0.1:
                break
        return plane

    def error(self, plane: np.ndarray) -> float:
        return float(np.square(self._mismatch(plane)).sum())

    def _mismatch(self, plane: np.ndarray) -> np.ndarray:
        """Return how far each point's mirror image is from the edge, in shares of the blur."""
        normal = _normal(plane)
        distances = (self._points_mm - self.centre_mm) @ normal - plane[2]
        mirrored = apply_affine(self._to_indices, self._points_mm - 2 * np.outer(distances, normal))
        errors = ndimage.map_coordinates(self._field, mirrored.T, order=1) - self._values
        return np.append(errors, _TILT_COST * plane[:2])


def _normal(plane: np.ndarray) -> np.ndarray:
    """A plane is two tilts from left-to-right, and a shift from the brain's centre, all in mm."""
    direction = np.array([_RADIUS_MM, *plane[:2]])
    return direction / np.linalg.norm(direction)
