"""Every figure for one pair of masks."""

from collections.abc import Sequence

import numpy as np

from glioseg.pipeline.scoring.lesions import Matching, region_masks
from glioseg.pipeline.scoring.rules import DEFAULT_RULES, LesionRules
from glioseg.pipeline.scoring.surfaces import EMPTY_HD95_MM, Surface, hd95_mm, surface_of
from glioseg.transforms.core.geometry import Grid, Volume

FIGURES = (
    *("dice", "hd95_mm", "lesion_dice", "lesion_hd95_mm", "sensitivity", "specificity"),
    *("lesions_found", "lesions_false", "lesions_missed", "precision", "accuracy"),
)
# What a missing prediction scores even where the truth is empty: absence earns nothing.
MISS = dict.fromkeys(("dice", "lesion_dice", "sensitivity", "precision"), 0.0) | dict.fromkeys(
    ("hd95_mm", "lesion_hd95_mm"), EMPTY_HD95_MM
)

Scores = dict[str, float]


def score_masks(
    pred: np.ndarray, truth: Volume, regions: Sequence[str], rules: LesionRules = DEFAULT_RULES
) -> dict[str, Scores]:
    """Return FIGURES, `true_ml` and `predicted_ml` by region, for (X, Y, Z) depths on one grid."""
    grid, scores = truth.grid, {}
    spacing_mm = tuple(grid.spacing_mm.tolist())
    for region, ours, theirs, _ in region_masks(pred, truth, regions, rules.dilations):
        found = Matching(ours, theirs, rules.dilations, rules.ignored_in(region) / grid.voxel_mm3)
        surfaces = surface_of(ours, spacing_mm), surface_of(theirs, spacing_mm)
        scores[region] = _voxel_scores(ours, theirs, grid) | _lesion_scores(found, *surfaces)
    return scores


def _voxel_scores(pred: np.ndarray, truth: np.ndarray, grid: Grid) -> Scores:
    predicted, true, hits = (int(np.count_nonzero(mask)) for mask in (pred, truth, pred & truth))
    voxels = int(np.prod(grid.shape))
    rejections = voxels - predicted - true + hits
    both_empty = float(predicted + true == 0)
    return {
        "dice": 2 * hits / (predicted + true) if hits else both_empty,
        "sensitivity": hits / true if hits else both_empty,
        "specificity": rejections / (voxels - true) if voxels > true else 1.0,
        "precision": hits / predicted if hits else both_empty,
        "accuracy": (hits + rejections) / voxels,
        "true_ml": true * grid.voxel_mm3 / 1000,
        "predicted_ml": predicted * grid.voxel_mm3 / 1000,
    }


def _lesion_scores(found: Matching, pred: Surface, truth: Surface) -> Scores:
    """Give HD95 and the lesion-wise scores; with no lesion to count, Dice is 1 and HD95 is 0."""
    whole_mm = hd95_mm(pred, truth)
    overlaps = np.bincount(found.lesions[found.components > 0], minlength=len(found.lesion_voxels))
    pred_owners, true_owners = pred.labels_in(found.components), truth.labels_in(found.lesions)
    dice, distances = [], []
    for lesion, parts in found.matched.items():
        voxels = found.lesion_voxels[lesion] + found.component_voxels[parts].sum()
        dice.append(2 * overlaps[lesion] / voxels)
        pair = pred.part(np.isin(pred_owners, parts)), truth.part(true_owners == lesion)
        distances.append(whole_mm if pair == (pred, truth) else hd95_mm(*pair))
    false, hit = len(found.false), sum(len(parts) > 0 for parts in found.matched.values())
    counted = len(dice) + false
    return {
        "hd95_mm": whole_mm,
        "lesion_dice": float(sum(dice) / counted) if counted else 1.0,
        "lesion_hd95_mm": (sum(distances) + false * EMPTY_HD95_MM) / max(counted, 1),
        "lesions_found": hit,
        "lesions_false": false,
        "lesions_missed": len(dice) - hit,
    }
