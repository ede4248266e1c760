"""The losses and optimisers that the papers compare, by name."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from monai.losses import DiceFocalLoss
from torch import nn
from torch.nn import functional as F

from glioseg.transforms.classes import regions_to_classes


class ClassCrossEntropy(nn.Module):
    """Categorical cross-entropy of the classes' logits, against a label of regions."""

    def forward(self, logits: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(logits, regions_to_classes(label))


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
