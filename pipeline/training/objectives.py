"""The whole-volume loss, and by name the losses and optimisers that the papers compare."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from monai.losses import DiceFocalLoss
from torch import nn
from torch.nn import functional as F

from glioseg.transforms.classes import regions_to_classes
from glioseg.transforms.core.labels import UNKNOWN


class ClassCrossEntropy(nn.Module):
    """Categorical cross-entropy of the classes' logits, against a label of regions."""

    def forward(self, logits: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(logits, regions_to_classes(label))


class RegionLoss(nn.Module):
    """Dice over the batch plus cross-entropy, on the voxels whose label is not UNKNOWN.

    It takes (B, R, ...) logits and regions. A mask of the whole tumour alone thus teaches that
    there is no core outside it, and nothing about what lies inside.
    """

    skips_unknown = True

    def forward(self, logits: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        label = label.to(logits.dtype)
        known = (UNKNOWN - label).clamp_(max=1)
        truth, axes = label * known, [0, *range(2, label.ndim)]
        pred = logits.sigmoid() * known
        dice = (2 * (pred * truth).sum(axes) + 1) / (pred.sum(axes) + truth.sum(axes) + 1)
        return 1 - dice.mean() + F.binary_cross_entropy_with_logits(logits, truth, known)


_LOSSES: dict[str, Callable[[], nn.Module]] = {
    "binary": nn.BCEWithLogitsLoss,
    "categorical": ClassCrossEntropy,
    # With gamma 0, the focal term is binary cross-entropy.
    "dice": partial(DiceFocalLoss, sigmoid=True, batch=True, gamma=0, smooth_nr=1, smooth_dr=1),
}
_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "nadam": torch.optim.NAdam,
    "adamax": torch.optim.Adamax,
    "sgd": torch.optim.SGD,
}


def named_loss(name: str) -> nn.Module:
    return _LOSSES[name]()


def named_optimizer(name: str, params: Iterable[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    return _OPTIMIZERS[name](params, lr=lr)
