"""The middle axial slice, chosen by anatomy."""

from collections.abc import Hashable, Mapping
from typing import Any

from monai.transforms import MapTransform

from glioseg.transforms.tensors import grid_meta, recorded_grid, to_tensor, to_volume


class MiddleSliced(MapTransform):
    """Reduce (C, X, Y, Z) in any axis order to (C, left to right, posterior to anterior).

    Of n axial slices it takes number n // 2, counting from 0 at the bottom of the head: slice 77
    of a BraTS volume. `RestoreMaskd` then gives a mask one slice thick, in that slice's place.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            volume = to_volume(result[key])
            upright = volume.grid.canonical()
            width, depth, height = upright.shape
            middle = slice(height // 2, height // 2 + 1)
            view = upright.cropped((slice(0, width), slice(0, depth), middle))
            native = recorded_grid(result[key], "native")
            native = native.cropped(native.box_around(view))
            meta = result[key].meta | grid_meta(native=native, view=view)
            result[key] = to_tensor(volume.on(view)[..., 0].copy(), view.affine, meta)
        return result
