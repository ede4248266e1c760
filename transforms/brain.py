"""Bringing a skull-stripped volume to the form that the whole-volume network sees."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.preprocessing import brain_grid, z_score
from glioseg.transforms.regrid import RegridTransform
from glioseg.transforms.tensors import grid_of, like, plain, to_volume


class CropBraind(RegridTransform):
    """Crop (C, X, Y, Z) MetaTensors to the first one's non-zero voxels, with axes in RAS order.

    It is `CropForegroundd` and `Orientationd` in one copy.

    Args:
        keys: the image, then whatever is cropped with it.
        allow_missing_keys: pass over a key that the item lacks.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        grid = brain_grid(to_volume(data[self.first_key(data)]))
        return {**data, **{key: self.moved(data[key], grid) for key in self.key_iterator(data)}}


class ZScoreBraind(MapTransform):
    """Z-score each channel of (C, ...) over its non-zero voxels, into float32.

    Zeros, and blank channels, stay zero. It matches `NormalizeIntensityd(nonzero=True,
    channel_wise=True)` without gathering voxels.

    Args:
        keys: the images.
        allow_missing_keys: pass over a key that the item lacks.

    Example:
        >>> ZScoreBraind("image")({"image": np.array([[0, 10, 30]])})["image"]
        tensor([[-0., -1.,  1.]])
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            channels = plain(result[key]).numpy(force=True).astype(np.float32)
            z_score(channels)
            result[key] = like(channels, result[key])
        return result


class IsotropicSpacingd(RegridTransform):
    """Resample (C, X, Y, Z) MetaTensors to cubic voxels over the same field of view.

    Args:
        keys: floating-point images, which are interpolated linearly, and integer masks, which
            take the nearest voxel.
        spacing_mm: the side of a voxel.
        allow_missing_keys: pass over a key that the item lacks.
    """

    def __init__(
        self, keys: KeysCollection, spacing_mm: float = 1.0, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.spacing_mm = spacing_mm

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = self.moved(result[key], grid_of(result[key]).isotropic(self.spacing_mm))
        return result
