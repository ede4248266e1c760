"""The figures that training and validation report, from confusion counts."""

import torch
from monai.metrics import compute_confusion_matrix_metric, get_confusion_matrix

from glioseg.transforms.classes import region_logits

_POOLED = {
    "dice_pooled": "f1 score",
    "accuracy": "accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
}


def predicted(logits: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    """Return a mask of the label's regions, as zeros and ones."""
    return (region_logits(logits, label.shape[1]) > 0).float()


def confusion_counts(pred: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    """Return (B, R, 4): true and false positives, then true and false negatives."""
    return get_confusion_matrix(pred, label).long()


def pooled_figures(counts: torch.Tensor) -> dict[str, torch.Tensor]:
    """Return each figure by region from (R, 4) counts; 0 where it is undefined."""
    return {
        name: compute_confusion_matrix_metric(metric, counts.double()).nan_to_num()
        for name, metric in _POOLED.items()
    }
