"""From labels to the regions that a network learns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform
from monai.utils import convert_to_dst_type

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import NETWORK_REGIONS, REGION_DEPTHS, parse_scheme
from glioseg.transforms.tensors import plain


class LabelsToRegionsd(MapTransform):
    """Turn (1, ...) labels, 2D or 3D, into one uint8 channel of 0 and 1 for each region.

    The item's own `label_scheme` comes before the argument. A value outside it is an error.
    """

    def __init__(
        self,
        keys: KeysCollection,
        regions: Sequence[str] = NETWORK_REGIONS,
        label_scheme: str = "brats2020",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.regions = regions
        self.label_scheme = label_scheme

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            scheme = parse_scheme(result.get("label_scheme", self.label_scheme))
            if not set(self.regions) <= set(scheme.regions):
                raise InputError("its mask is binary, but core and enhancing tumour are needed.")
            labels = plain(result[key]).numpy(force=True)[0]
            depths = scheme.to_depths(np.atleast_3d(labels)).reshape(labels.shape)
            regions = np.stack([depths >= REGION_DEPTHS[region] for region in self.regions])
            result[key] = convert_to_dst_type(regions, result[key], dtype=torch.uint8)[0]
        return result


def regions_to_depths(probabilities: np.ndarray, regions: Sequence[str]) -> np.ndarray:
    """Threshold (R, ...) probabilities at a half. A region counts only inside the one around it."""
    depths = np.zeros_like(probabilities[0], np.uint8)
    for region in sorted(regions, key=REGION_DEPTHS.__getitem__):
        depths += (probabilities[regions.index(region)] > 0.5) & (
            depths == REGION_DEPTHS[region] - 1
        )
    return depths
