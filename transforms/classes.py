"""Networks that give a softmax over classes, in terms of the regions that everything else uses.

Two classes are background and tumour. Four are background, necrosis, oedema and enhancing tumour.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.labels import NETWORK_REGIONS
from glioseg.transforms.tensors import plain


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


class RegionProbabilitiesd(MapTransform):
    """Turn one case's logits, of the regions or of the classes, into the regions' probabilities."""

    def __init__(self, keys: KeysCollection, regions: Sequence[str] = NETWORK_REGIONS) -> None:
        super().__init__(keys)
        self.regions = regions

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = region_logits(plain(result[key])[None], len(self.regions))[0].sigmoid()
        return result
