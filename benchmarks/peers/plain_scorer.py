"""BraTS 2023's scores written plainly, on whole volumes, with scipy and surface-distance."""

from pathlib import Path

import nibabel as nib
import numpy as np
import surface_distance
from scipy import ndimage

REGIONS = {"WT": (1, 2, 4), "TC": (1, 4), "ET": (4,)}


def dice_and_hd95(pred: np.ndarray, truth: np.ndarray, spacing: tuple) -> tuple[float, float]:
    if not (pred.any() and truth.any()):
        return (0, 374) if pred.any() or truth.any() else (1, 0)
    distances = surface_distance.compute_surface_distances(truth, pred, spacing)
    dice = surface_distance.compute_dice_coefficient(truth, pred)
    return dice, surface_distance.compute_robust_hausdorff(distances, 95)


def score_region(pred: np.ndarray, truth: np.ndarray, spacing: tuple) -> list[float]:
    """Return Dice, HD95, lesion-wise Dice and lesion-wise HD95."""
    dilated = ndimage.binary_dilation(truth, ndimage.generate_binary_structure(3, 2), iterations=3)
    zones, lesions = ndimage.label(dilated, np.ones((3, 3, 3)))
    components, count = ndimage.label(pred, np.ones((3, 3, 3)))
    rows, matched = [], set()
    for lesion in range(1, lesions + 1):
        touching = np.unique(components[(zones == lesion) & pred])
        matched.update(touching)
        true = truth & (zones == lesion)
        if true.sum() * np.prod(spacing) > 50:
            rows.append(dice_and_hd95(np.isin(components, touching), true, spacing))
    rows += [(0, 374)] * (count - len(matched))
    return [*dice_and_hd95(pred, truth, spacing), *np.mean(rows or [(1, 0)], axis=0)]


def score_files(prediction: Path, truth: Path) -> list[list[float]]:
    images = nib.load(prediction), nib.load(truth)
    spacing = images[1].header.get_zooms()
    return [
        score_region(*(np.isin(image.get_fdata(), labels) for image in images), spacing)
        for labels in REGIONS.values()
    ]
