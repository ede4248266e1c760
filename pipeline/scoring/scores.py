"""Every figure for one pair of masks."""

from collections.abc import Sequence

import numpy as np

from glioseg.pipeline.scoring.lesions import DILATIONS, lesion_scores
from glioseg.pipeline.scoring.surfaces import EMPTY_HD95_MM, hd95_mm, surface_of
from glioseg.transforms.core.geometry import Grid, Volume, bounding_box
from glioseg.transforms.core.labels import REGION_DEPTHS

FIGURES = (
    *("dice", "hd95_mm", "lesion_dice", "lesion_hd95_mm", "sensitivity", "specificity"),
    *("lesions_found", "lesions_false", "lesions_missed", "precision", "accuracy"),
)
# What a missing prediction scores even where the truth is empty: absence earns nothing.
MISS = dict.fromkeys(("dice", "lesion_dice", "sensitivity", "precision"), 0.0) | dict.fromkeys(
    ("hd95_mm", "lesion_hd95_mm"), EMPTY_HD95_MM
)

Scores = dict[str, float]


def score_masks(pred: np.ndarray, truth: Volume, regions: Sequence[str]) -> dict[str, Scores]:
    """Score two maps of depths on one grid, by region."""
    box = bounding_box(pred | truth.voxels, margin=DILATIONS) or (slice(0, 1),) * 3
    ours, theirs = (np.ascontiguousarray(depths[box]) for depths in (pred, truth.voxels))
    return {
        region: _score_region(ours >= depth, theirs >= depth, truth.grid)
        for region, depth in REGION_DEPTHS.items()
        if region in regions
    }


def _score_region(pred: np.ndarray, truth: np.ndarray, grid: Grid) -> Scores:
    box = bounding_box(pred | truth, margin=DILATIONS) or (slice(0, 1),) * 3
    pred, truth = pred[box], truth[box]
    predicted, true, hits = (int(np.count_nonzero(mask)) for mask in (pred, truth, pred & truth))
    voxels = int(np.prod(grid.shape))
    rejections = voxels - predicted - true + hits
    both_empty = float(predicted + true == 0)
    spacing_mm = tuple(grid.spacing_mm.tolist())
    surfaces = surface_of(pred, spacing_mm), surface_of(truth, spacing_mm)
    return {
        "dice": 2 * hits / (predicted + true) if hits else both_empty,
        "hd95_mm": hd95_mm(*surfaces),
        "sensitivity": hits / true if hits else both_empty,
        "specificity": rejections / (voxels - true) if voxels > true else 1.0,
        "precision": hits / predicted if hits else both_empty,
        "accuracy": (hits + rejections) / voxels,
        "true_ml": true * grid.voxel_mm3 / 1000,
        "predicted_ml": predicted * grid.voxel_mm3 / 1000,
        **lesion_scores(pred, truth, surfaces, grid.voxel_mm3),
    }
