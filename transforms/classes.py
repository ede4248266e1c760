"""Batches for training networks that give a softmax over classes, on their own device.

Two classes are background and tumour. Four are background, necrosis, oedema and enhancing tumour.
"""

import torch

from glioseg.transforms.core.labels import NETWORK_REGIONS


def regions_to_classes(label: torch.Tensor) -> torch.Tensor:
    """Turn (B, R, ...) nested regions into (B, ...) class numbers."""
    depths = label.sum(dim=1).long()
    if label.shape[1] == 1:
        return depths
    return torch.where((depths == 1) | (depths == 2), 3 - depths, depths)


def region_logits(logits: torch.Tensor, regions: int) -> torch.Tensor:
    """Return (B, R, ...) logits of WT alone, or of TC, WT and ET, from theirs or the classes'.

    A region's probability is the sum of its classes'.
    """
    if logits.shape[1] == regions:
        return logits
    if regions == 1:
        return logits[:, 1:] - logits[:, :1]
    background, necrosis, oedema, enhancing = logits.unbind(dim=1)
    core, not_core = necrosis.logaddexp(enhancing), background.logaddexp(oedema)
    by_region = {
        "TC": core - not_core,
        "WT": core.logaddexp(oedema) - background,
        "ET": enhancing - not_core.logaddexp(necrosis),
    }
    return torch.stack([by_region[region] for region in NETWORK_REGIONS], dim=1)
