"""The metrics that training and validation report, from confusion counts."""

import torch
from monai.metrics import compute_confusion_matrix_metric

from glioseg.transforms.core.labels import UNKNOWN

_POOLED = {
    "dice_pooled": "f1 score",
    "accuracy": "accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
}
METRICS = ("dice_pooled", "dice_mean", "accuracy", "sensitivity", "specificity", "precision")


def confusion_counts(pred: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    """Count the true and false positives, then the true and false negatives, of each region.

    Args:
        pred: (R, ...) booleans.
        label: (R, ...) of 0, 1 and UNKNOWN. Voxels that are UNKNOWN are not counted.

    Returns:
        (R, 4) integers, on the inputs' device.
    """
    inside, outside = label == 1, label == 0
    masks = torch.stack([pred & inside, pred & outside, outside, inside], dim=1).flatten(2)
    hits, false_alarms, negatives, positives = masks.sum(dim=2, dtype=torch.int32).long().unbind(1)
    return torch.stack([hits, false_alarms, negatives - false_alarms, positives - hits], dim=1)


def case_counts(pred: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    """Return one case's `confusion_counts`, with zeros for a region that its mask does not give."""
    is_given = ~(label == UNKNOWN).flatten(1).any(dim=1, keepdim=True)
    return confusion_counts(pred, label) * is_given


def dice_of(counts: torch.Tensor) -> torch.Tensor:
    """Turn (..., 4) counts into Dice: 1 where both masks are empty, NaN where none was counted."""
    hits, false_alarms, _, misses = counts.double().unbind(-1)
    dice = (2 * hits / (2 * hits + false_alarms + misses)).nan_to_num(1)
    return dice.where(counts.any(dim=-1), torch.nan)


def pooled_metrics(counts: torch.Tensor) -> dict[str, torch.Tensor]:
    """Turn (..., 4) counts into each metric: 0 where undefined, NaN where none was counted."""
    return {
        name: compute_confusion_matrix_metric(metric, counts.double())
        .nan_to_num()
        .where(counts.any(dim=-1), torch.nan)
        for name, metric in _POOLED.items()
    }
