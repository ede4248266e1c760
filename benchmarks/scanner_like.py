"""Undoing BraTS's preprocessing: thick slices, and head motion that the header doesn't know."""

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.scanner.alignment import rigid_motion

THICKNESS = 5  # slices of 1 mm


def _volume(image: nib.Nifti1Image) -> Volume:
    return Volume(np.asanyarray(image.dataobj), image.affine)


def random_motion(rng: np.random.Generator, image: nib.Nifti1Image) -> np.ndarray:
    """Return a turn of up to 10 degrees about the image's centre, and a move of up to 10 mm."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(axis * rng.uniform(0, 10), degrees=True).as_matrix()
    centre = nib.affines.apply_affine(image.affine, np.array(image.shape) / 2)
    return nib.affines.from_matvec(turn, centre - turn @ centre + direction * rng.uniform(0, 10))


def scanner_like(image: nib.Nifti1Image, motion: np.ndarray) -> nib.Nifti1Image:
    scan, (width, depth, height) = _volume(image), image.shape
    count = height // THICKNESS
    grid = scan.grid.cropped(np.s_[0:width, 0:depth, 0 : count * THICKNESS])
    moved = Volume(scan.voxels, motion @ scan.affine).on(grid)
    thick = moved.reshape(width, depth, count, THICKNESS).mean(axis=3)
    return nib.Nifti1Image(np.rint(thick).astype(np.int16), grid.resized(thick.shape).affine)


def motion_error_mm(
    images: dict[str, nib.Nifti1Image], motions: dict[str, np.ndarray], name: str
) -> float:
    """Return the found alignment's distance from the true one, as a mean over the brain."""
    reference = _volume(images["flair"])
    found = rigid_motion(reference, _volume(images[name]))
    true = motions[name] @ np.linalg.inv(motions["flair"])
    points = nib.affines.apply_affine(reference.affine, np.argwhere(reference.voxels)[::50])
    moved = [nib.affines.apply_affine(motion, points) for motion in (found, true)]
    return float(np.linalg.norm(moved[0] - moved[1], axis=1).mean())
