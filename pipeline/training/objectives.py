"""The whole-volume loss, and by name the losses and optimisers that the papers compare."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from monai.losses import DiceFocalLoss
from torch import nn
from torch.nn import functional as F

from glioseg.transforms.classes import regions_to_classes
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import UNKNOWN

_SURELY_NOT = -30.0  # a logit


class ClassCrossEntropy(nn.Module):
    """Categorical cross-entropy of the classes' logits, against a label of regions."""

    def forward(self, logits: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        """Return the loss of (B, C, ...) logits against (B, R, ...) regions."""
        return F.cross_entropy(logits, regions_to_classes(label))


class RegionLoss(nn.Module):
    """Dice over the batch plus cross-entropy, on the voxels whose label is not UNKNOWN.

    It takes (B, R, ...) logits and regions. A mask of the whole tumour alone thus teaches that
    there is no core outside it, and nothing about what lies inside.
    """

    skips_unknown = True

    def forward(self, logits: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        """Return the loss of (B, C, ...) logits against (B, R, ...) regions."""
        label = label.to(logits.dtype)
        known = (UNKNOWN - label).clamp_(max=1)
        truth, axes = label * known, [0, *range(2, label.ndim)]
        pred = logits.sigmoid() * known
        dice = (2 * (pred * truth).sum(axes) + 1) / (pred.sum(axes) + truth.sum(axes) + 1)
        return 1 - dice.mean() + F.binary_cross_entropy_with_logits(logits, truth, known)


class KnownVoxelsLoss(nn.Module):
    """Any loss of (B, R, ...) logits and regions, made to skip voxels whose label is UNKNOWN.

    There it is shown an empty label and a sure, empty prediction, so they give no gradient. A
    loss with the attribute `skips_unknown` is called as it is.
    """

    skips_unknown = True

    def __init__(self, loss: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, logits: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        """Return the loss of (B, C, ...) logits against (B, R, ...) regions."""
        if getattr(self.loss, "skips_unknown", False):
            return self.loss(logits, label)
        label, unknown = label.float(), label == UNKNOWN
        if getattr(logits, "shape", None) == label.shape:
            return self.loss(logits.masked_fill(unknown, _SURELY_NOT), label * ~unknown)
        if unknown.any():
            raise InputError(
                f"The loss {type(self.loss).__name__} needs each voxel's class, but a binary mask "
                "gives only the whole tumour. Leave those cases out, or use brats_whole_volume."
            )
        return self.loss(logits, label)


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
    """Return the `binary` or `categorical` cross-entropy, or `dice` plus the binary one."""
    return _LOSSES[name]()


def named_optimizer(name: str, params: Iterable[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    """Return torch's `adam`, `nadam`, `adamax` or `sgd`, with its defaults but for the rate."""
    return _OPTIMIZERS[name](params, lr=lr)
