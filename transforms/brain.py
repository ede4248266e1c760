"""Bringing a skull-stripped volume to the form that the whole-volume network sees."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import bounding_box
from glioseg.transforms.tensors import grid_meta, recorded_grid, to_tensor, to_volume


class CropBraind(MapTransform):
    """Crop (C, X, Y, Z) to the non-zero voxels of the first key, with axes in RAS order.

    It is `CropForegroundd` and `Orientationd` in one copy, and notes the grid that
    `RestoreMaskd` returns to.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        image = to_volume(result[self.first_key(result)])
        if 1 in image.grid.shape:
            raise InputError("it is a single slice. Use the bundle brats_middle_slice for that.")
        box = bounding_box(np.asarray(image.voxels.any(axis=0)))
        if box is None:
            raise InputError("the image is blank.")
        view = image.grid.cropped(box).canonical()
        for key in self.key_iterator(result):
            meta = result[key].meta | grid_meta(native=recorded_grid(result[key], "native"))
            # One memory order for every input, so that sums round alike whatever its axis order.
            cut = to_volume(result[key]).on(view, order=0)
            voxels = cut.transpose(0, 3, 2, 1).copy().transpose(0, 3, 2, 1)
            result[key] = to_tensor(voxels, view.affine, meta)
        return result


class ZScoreBraind(MapTransform):
    """Z-score each channel over its non-zero voxels; zeros, and blank channels, stay zero.

    It matches `NormalizeIntensityd(nonzero=True, channel_wise=True)` without gathering voxels.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            volume = to_volume(result[key])
            image = volume.voxels.astype(np.float32)
            for channel in image:
                brain = channel != 0
                count = max(np.count_nonzero(brain), 1)
                channel -= np.float32(channel.sum() / count)
                channel *= brain
                channel /= np.float32(np.sqrt(np.square(channel).sum() / count) or 1)
            result[key] = to_tensor(image, volume.affine, result[key].meta)
        return result


class IsotropicSpacingd(MapTransform):
    """Resample (C, X, Y, Z) to cubic voxels over the same field of view, whatever its flips.

    Floating-point images are interpolated linearly, and integer masks by the nearest voxel.
    """

    def __init__(
        self, keys: KeysCollection, spacing_mm: float = 1.0, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.spacing_mm = spacing_mm

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            volume = to_volume(result[key])
            grid = volume.grid.isotropic(self.spacing_mm)
            voxels = volume.on(grid, order=int(result[key].is_floating_point()))
            result[key] = to_tensor(voxels, grid.affine, result[key].meta)
        return result
