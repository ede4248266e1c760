"""The middle axial slice, chosen by anatomy."""

from collections.abc import Hashable, Mapping
from typing import Any

from glioseg.transforms.core.preprocessing import middle_slice_grid
from glioseg.transforms.regrid import RegridTransform
from glioseg.transforms.tensors import grid_of, like, native_grid, native_meta, plain


class MiddleSliced(RegridTransform):
    """Reduce (C, X, Y, Z) in any axis order to (C, left to right, posterior to anterior).

    Of n axial slices it takes number n // 2, counting from 0 at the bottom of the head: slice 77
    of a BraTS volume. `RestoreMaskd` then gives a mask one slice thick, in that slice's place,
    and `Invertd` gives the whole volume, with zeros in the other slices.

    Args:
        keys: MetaTensors, each of which is cut on its own grid.
        allow_missing_keys: pass over a key that the item lacks.

    Example:
        >>> import torch
        >>> from monai.data import MetaTensor
        >>> MiddleSliced("image")({"image": MetaTensor(torch.ones(1, 6, 8, 5))})["image"].shape
        torch.Size([1, 6, 8])
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            grid, native = middle_slice_grid(grid_of(result[key])), native_grid(result[key])
            cut = self.moved(result[key], grid)
            cut.meta |= native_meta(native.cropped(native.box_around(grid)))
            result[key] = like(plain(cut)[..., 0].numpy(force=True).copy(), cut)
        return result
