"""Removing stray components without losing real second lesions."""

from collections.abc import Hashable, Mapping
from typing import Any

import cc3d
import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.geometry import last_axes
from glioseg.transforms.core.labels import NETWORK_REGIONS
from glioseg.transforms.tensors import box_above, plain

_TC, _WT, _ET = map(NETWORK_REGIONS.index, ("TC", "WT", "ET"))
_SURE = 0.9


class CleanRegionsd(MapTransform):
    """Zero the doubtful parts of (3, X, Y, Z) probabilities of TC, WT and ET, at 1 mm.

    Each component is judged alone, never against the largest: so a second lesion stays beside a
    large tumour, and a healthy brain can come out empty. A voxel is sure from a probability of 0.9.

    Args:
        min_sure_voxels: a whole-tumour component stays if it has this many sure voxels,
        min_sure_core_voxels: or this many of sure core, which ageing white matter has none of.
        min_speck_voxels: a smaller piece of core or enhancing tumour joins the region around it.
        min_enhancing_voxels: less enhancing tumour than this, in all, is left as core.
    """

    def __init__(
        self,
        keys: KeysCollection,
        min_sure_voxels: int = 500,
        min_sure_core_voxels: int = 20,
        min_speck_voxels: int = 50,
        min_enhancing_voxels: int = 200,
    ) -> None:
        super().__init__(keys)
        self.min_sure_voxels, self.min_sure_core_voxels = min_sure_voxels, min_sure_core_voxels
        self.min_speck_voxels, self.min_enhancing_voxels = min_speck_voxels, min_enhancing_voxels

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            probabilities = plain(result[key]).clone()
            if box := box_above(probabilities[_WT], 0.5):
                tumour = probabilities[last_axes(box)].numpy(force=True).copy()
                self._drop_strays(tumour)
                self._drop_specks(tumour)
                probabilities[last_axes(box)] = torch.from_numpy(tumour)
            result[key] = probabilities
        return result

    def _drop_strays(self, probabilities: np.ndarray) -> None:
        components, count = cc3d.connected_components(probabilities[_WT] > 0.5, return_N=True)
        whole, core = (
            np.bincount(components[probabilities[region] > _SURE], minlength=count + 1)
            for region in (_WT, _TC)
        )
        kept = (whole >= self.min_sure_voxels) | (core >= self.min_sure_core_voxels)
        kept[0] = True
        probabilities *= kept[components]

    def _drop_specks(self, probabilities: np.ndarray) -> None:
        inside = probabilities[_WT] > 0.5
        for region in (_TC, _ET):
            found = inside & (probabilities[region] > 0.5)
            inside = cc3d.dust(found, self.min_speck_voxels) > 0
            probabilities[region][found & ~inside] = 0
        if np.count_nonzero(inside) < self.min_enhancing_voxels:
            probabilities[_ET] = 0
