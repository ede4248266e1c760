"""The clean-up of a prediction, as a MONAI transform."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.cleanup import Limits, clean_regions
from glioseg.transforms.tensors import like, plain


class CleanRegionsd(MapTransform):
    """Zero the doubtful components of (3, X, Y, Z) probabilities of TC, WT and ET, at 1 mm.

    The item gains `dropped`: the region, volume, centre and highest probability of each.

    Args:
        keys: the probabilities.
        image_key: the MetaTensor on whose grid they lie. Without one, centres are indices.
        limits: those of `glioseg.transforms.core.cleanup.Limits`, such as `min_sure_voxels`.

    Example:
        >>> probabilities = np.zeros((3, 20, 20, 20), np.float32)
        >>> probabilities[1, :5, :5, :4] = 0.6
        >>> CleanRegionsd("pred")({"pred": probabilities})["dropped"][0]["volume_ml"]
        0.1
    """

    def __init__(self, keys: KeysCollection, *, image_key: str = "image", **limits: Any) -> None:
        super().__init__(keys)
        Limits(**limits)  # so that an unknown limit is refused before any case is read
        self.image_key, self.limits = image_key, limits

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = {**data, "dropped": []}
        affine = np.asarray(getattr(data.get(self.image_key), "affine", np.eye(4)))
        for key in self.key_iterator(data):
            probabilities = plain(data[key]).cpu().numpy()
            cleaned, dropped = clean_regions(probabilities, affine, **self.limits)
            result[key] = like(cleaned, data[key])
            result["dropped"] += dropped
        return result
