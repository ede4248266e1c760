"""Removing stray components without losing real second lesions."""

from collections.abc import Hashable, Mapping
from typing import Any

import cc3d
import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.geometry import bounding_box, last_axes
from glioseg.transforms.core.labels import NETWORK_REGIONS
from glioseg.transforms.tensors import plain

_WT, _ET = NETWORK_REGIONS.index("WT"), NETWORK_REGIONS.index("ET")


class CleanRegionsd(MapTransform):
    """Zero the doubtful parts of (3, X, Y, Z) probabilities of TC, WT and ET, at 1 mm.

    Each component is judged alone, never against the largest: so a second lesion stays beside a
    large tumour, and a healthy brain can come out empty.

    Args:
        sure: the probability from which a voxel counts as surely tumour.
        min_sure_voxels: a whole-tumour component with fewer such voxels is removed.
        min_enhancing_voxels: less enhancing tumour than this, in all, is left as core.
    """

    def __init__(
        self,
        keys: KeysCollection,
        sure: float = 0.9,
        min_sure_voxels: int = 100,
        min_enhancing_voxels: int = 200,
    ) -> None:
        super().__init__(keys)
        self.sure = sure
        self.min_sure_voxels = min_sure_voxels
        self.min_enhancing_voxels = min_enhancing_voxels

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            probabilities = plain(result[key]).numpy(force=True).copy()
            if box := bounding_box(probabilities[_WT] > 0.5):
                self._clean(probabilities[last_axes(box)])
            result[key] = torch.from_numpy(probabilities)
        return result

    def _clean(self, probabilities: np.ndarray) -> None:
        whole = probabilities[_WT]
        components, count = cc3d.connected_components(whole > 0.5, return_N=True)
        stray = (
            np.bincount(components[whole > self.sure], minlength=count + 1) < self.min_sure_voxels
        )
        stray[0] = False
        probabilities *= ~stray[components]
        enhancing = (probabilities > 0.5).all(axis=0)
        if np.count_nonzero(enhancing) < self.min_enhancing_voxels:
            probabilities[_ET] = 0
