"""A prediction's doubt, as a MONAI transform."""

from collections.abc import Hashable, Mapping
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform

from glioseg.transforms.core.doubt import case_doubt, region_doubt
from glioseg.transforms.tensors import plain


class MeasureDoubtd(MapTransform):
    """Add `region_doubt`, the Dice that each region is expected to lose, and its mean as `doubt`.

    Candidates that `CleanRegionsd` dropped count as possibly missed.

    Args:
        keys: one key, of (R, X, Y, Z) probabilities at 1 mm: of TC, WT and ET, or of WT alone.
    """

    def __init__(self, keys: KeysCollection = "pred") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        (key,) = self.keys
        doubt = region_doubt(plain(data[key]).cpu().numpy(), data.get("dropped", ()))
        return {**data, "region_doubt": doubt, "doubt": case_doubt(doubt)}
