"""Between labels or logits and the regions TC, WT and ET."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.labels import NETWORK_REGIONS, parse_scheme
from glioseg.transforms.core.regions import labels_to_regions, region_probabilities
from glioseg.transforms.tensors import like, plain


class LabelsToRegionsd(MapTransform):
    """Turn (1, ...) labels, 2D or 3D, into (R, ...) uint8: a channel of 0 and 1 for each region.

    A binary mask says nothing of TC and ET inside its tumour, so they hold 2 there, for unknown.

    Args:
        keys: the masks. A value outside the scheme is an error.
        regions: the region of each channel.
        label_scheme: for items that have no `label_scheme` of their own.
        allow_missing_keys: pass over a key that the item lacks.

    Example:
        >>> import torch
        >>> LabelsToRegionsd("label")({"label": torch.tensor([[[0, 2, 1, 4]]])})["label"].tolist()
        [[[0, 0, 1, 1]], [[0, 1, 1, 1]], [[0, 0, 0, 1]]]
    """

    def __init__(
        self,
        keys: KeysCollection,
        regions: Sequence[str] = NETWORK_REGIONS,
        label_scheme: str = "brats2020",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.regions = regions
        self.label_scheme = label_scheme

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            scheme = parse_scheme(result.get("label_scheme", self.label_scheme))
            labels = plain(result[key]).numpy(force=True)[0]
            result[key] = like(labels_to_regions(labels, scheme, self.regions), result[key])
        return result


class RegionProbabilitiesd(MapTransform):
    """Turn one case's logits into (R, ...) float32 probabilities of the regions.

    Args:
        keys: (R, ...) logits of the regions, or (R + 1, ...) logits of classes. Two classes are
            background and tumour; four are background, necrosis, oedema and enhancing tumour.
        regions: WT alone, or TC, WT and ET.
        allow_missing_keys: pass over a key that the item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        regions: Sequence[str] = NETWORK_REGIONS,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.regions = regions

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            logits = plain(result[key]).float().numpy(force=True)
            result[key] = like(region_probabilities(logits, len(self.regions)), result[key])
        return result
