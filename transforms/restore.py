"""From the network's probabilities back to a mask on the input's own grid."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import NETWORK_REGIONS
from glioseg.transforms.core.regions import output_scheme, restore_mask
from glioseg.transforms.tensors import grid_of, has_native_grid, native_grid, plain, to_tensor


class RestoreMaskd(MapTransform):
    """Turn (R, ...) probabilities into (1, X, Y, Z) uint8 labels on the grid of the input file.

    It follows the tensors' affines, so any of MONAI's spatial transforms may have come before.
    Probabilities are interpolated before they are thresholded. The labels are in the item's
    `label_scheme`, or in 1/2/4 where that is absent or lacks a region; a whole tumour alone is
    0/1. The item gains the scheme's name as `<key>_scheme`.

    Args:
        regions: the region of each channel.
        keep_probabilities: also give `probabilities`, (R, X, Y, Z) float32 on the mask's grid.
        keys: the probabilities.
        image_key: the network's input, which places probabilities that are a plain tensor.
        allow_missing_keys: pass over a key that the item lacks.

    Example:
        >>> import torch
        >>> from monai.data import MetaTensor
        >>> image, pred = MetaTensor(torch.ones(4, 2, 2, 2)), torch.full((3, 2, 2, 2), 0.9)
        >>> RestoreMaskd()({"image": image, "pred": pred})["pred"].unique().tolist()
        [4]
    """

    def __init__(
        self,
        regions: Sequence[str] = NETWORK_REGIONS,
        keep_probabilities: bool = False,
        keys: KeysCollection = "pred",
        image_key: Hashable = "image",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.regions, self.keep_probabilities = regions, keep_probabilities
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        scheme = output_scheme(data.get("label_scheme"), self.regions)
        for key in self.key_iterator(result):
            placed = data[key] if has_native_grid(data[key]) else data[self.image_key]
            voxels = plain(data[key]).float().numpy(force=True)
            voxels = voxels[..., None] if voxels.ndim == 3 else voxels
            probabilities = Volume(voxels, grid_of(placed).resized(voxels.shape[1:]).affine)
            grid = native_grid(placed)
            if self.keep_probabilities:
                result["probabilities"] = to_tensor(
                    probabilities.on(grid), grid.affine, placed.meta
                )
            mask = restore_mask(probabilities, grid, scheme, self.regions)
            result[key] = to_tensor(mask.voxels[None], grid.affine, placed.meta)
            result[f"{key}_scheme"] = str(scheme)
        return result
