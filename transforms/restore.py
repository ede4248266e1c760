"""From the network's probabilities back to a mask on the input's own grid."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from monai.transforms import Transform

from glioseg.transforms.core.geometry import Volume, last_axes
from glioseg.transforms.core.labels import (
    DEFAULT_SCHEME,
    NETWORK_REGIONS,
    SCHEMES,
    LabelScheme,
    parse_scheme,
)
from glioseg.transforms.regions import regions_to_depths
from glioseg.transforms.tensors import box_above, plain, recorded_grid, to_tensor


class RestoreMaskd(Transform):
    """Turn `pred`, (R, ...) probabilities, into (1, X, Y, Z) uint8 labels on the native grid.

    The grids come from `image`, so `pred` may be a plain tensor. Probabilities are interpolated
    before they are thresholded. The labels are in the item's `label_scheme`, or in 1/2/4 where
    that is absent or binary; a whole tumour alone is 0/1. The item gains `pred_scheme`.

    Args:
        regions: the region of each channel.
        keep_probabilities: also give `probabilities`, (R, X, Y, Z) float32 on the native grid.
    """

    def __init__(
        self, regions: Sequence[str] = NETWORK_REGIONS, keep_probabilities: bool = False
    ) -> None:
        self.regions = regions
        self.keep_probabilities = keep_probabilities

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result, image = dict(data), data["image"]
        voxels = plain(data["pred"]).float()
        voxels = voxels[..., None] if voxels.ndim == 3 else voxels
        native, view = recorded_grid(image, "native"), recorded_grid(image, "view")
        grid = view.resized(tuple(voxels.shape[1:]))
        if self.keep_probabilities:
            probabilities = Volume(voxels.numpy(force=True), grid.affine)
            result["probabilities"] = to_tensor(probabilities.on(native), native.affine, image.meta)
        scheme = self._scheme(data)
        labels = np.zeros(native.shape, np.uint8, order="F")
        if box := box_above(voxels[self.regions.index("WT")], 0.5, margin=2):
            tumour = Volume(voxels[last_axes(box)].numpy(force=True), grid.cropped(box).affine)
            place = native.box_around(tumour.grid)
            depths = regions_to_depths(tumour.on(native.cropped(place)), self.regions)
            labels[place] = scheme.to_labels(depths)
        result["pred"] = to_tensor(labels[None], native.affine, image.meta)
        result["pred_scheme"] = str(scheme)
        return result

    def _scheme(self, data: Mapping[Hashable, Any]) -> LabelScheme:
        if len(self.regions) == 1:
            return SCHEMES["binary"]
        declared = parse_scheme(data.get("label_scheme", str(DEFAULT_SCHEME)))
        return DEFAULT_SCHEME if declared.tumour else declared
