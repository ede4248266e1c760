"""What the transforms that move a tensor to another grid share: a way back, for `Invertd`."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys

from glioseg.transforms.core.geometry import Grid
from glioseg.transforms.core.preprocessing import resampled
from glioseg.transforms.tensors import grid_from, grid_of, like, native_grid, native_meta, to_volume


class RegridTransform(MapTransform, InvertibleTransform):
    """A keyed transform whose inverse resamples to the grid that each tensor came from.

    What was cropped away comes back as zeros, so invert probabilities or labels, not logits.
    """

    def moved(self, tensor: MetaTensor, grid: Grid) -> MetaTensor:
        """Return a (C, X, Y, Z) tensor on another grid, with the way back in its history."""
        native = native_grid(tensor)
        result = _placed(resampled(to_volume(tensor), grid).voxels, grid, native, tensor)
        self.record(result, grid_of(tensor), native)
        return result

    def record(self, tensor: MetaTensor, origin: Grid, native: Grid) -> None:
        """Add to a tensor's history the grid that it came from, and the native grid it had."""
        way_back = {"mode": "bilinear", "affine": origin.affine, **native_meta(native)}
        self.push_transform(tensor, orig_size=origin.shape, extra_info=way_back)

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            tensor = like(result[key], result[key])
            step = self.pop_transform(tensor)
            way_back = step[TraceKeys.EXTRA_INFO]
            grid = grid_from(step[TraceKeys.ORIG_SIZE], way_back["affine"])
            native = grid_from(way_back["spatial_shape"], way_back["original_affine"])
            order = 0 if way_back["mode"] == "nearest" else None
            voxels = resampled(to_volume(tensor), grid, order).voxels
            result[key] = _placed(voxels, grid, native, tensor)
        return result


def _placed(voxels: np.ndarray, grid: Grid, native: Grid, model: MetaTensor) -> MetaTensor:
    result: MetaTensor = like(voxels, model)
    result.meta |= native_meta(native)
    result.affine = grid.affine
    return result
