"""Removing stray components without losing real second lesions, and accounting for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import cc3d
import numpy as np
from nibabel.affines import apply_affine

from glioseg.transforms.core.components import components
from glioseg.transforms.core.geometry import Grid, bounding_box, last_axes
from glioseg.transforms.core.labels import NETWORK_REGIONS

_TC, _WT, _ET = map(NETWORK_REGIONS.index, ("TC", "WT", "ET"))
_SURE = 0.9
_WORTH_A_WARNING_ML = 1.0


class Dropped(TypedDict):
    """A component that the network found and the clean-up took out of a region."""

    region: str
    volume_ml: float
    centre_mm: list[float]  # RAS
    probability: float  # the highest in it


@dataclass(frozen=True)
class Limits:
    """What a component needs in order to stay. A voxel is sure from a probability of 0.9.

    Attributes:
        min_sure_voxels: a whole-tumour component stays if it has this many sure voxels,
        min_sure_core_voxels: or this many of sure core, which ageing white matter has none of.
        min_speck_voxels: a smaller piece of core or enhancing tumour joins the region around it.
        min_enhancing_voxels: less enhancing tumour than this, in all, is left as core.
        min_sure_focus_voxels: a piece with this many sure voxels is spared by the last two rules.
            With None, no piece is.
    """

    min_sure_voxels: int = 200
    min_sure_core_voxels: int = 20
    min_speck_voxels: int = 100
    min_enhancing_voxels: int = 200
    min_sure_focus_voxels: int | None = 10


def clean_regions(
    probabilities: np.ndarray, affine: np.ndarray, **limits: Any
) -> tuple[np.ndarray, list[Dropped]]:
    """Zero the doubtful components of a prediction.

    Each component is judged alone, never against the largest: so a second lesion stays beside a
    large tumour, and a healthy brain can come out empty.

    Args:
        probabilities: (3, X, Y, Z), of TC, WT and ET, at 1 mm.
        affine: from their indices to RAS millimetres.
        limits: those of `Limits`.

    Returns:
        A cleaned copy, and all that was dropped, the largest first.
    """
    rule, cleaned = Limits(**limits), probabilities.copy(order="K")
    if (box := bounding_box(cleaned[_WT] > 0.5)) is None:
        return cleaned, []
    tumour, grid = cleaned[last_axes(box)], Grid(cleaned.shape[1:], affine).cropped(box)

    whole = _Components(tumour, _WT, tumour[_WT] > 0.5)
    whole.keep = (whole.sure(_WT) >= rule.min_sure_voxels) | (
        whole.sure(_TC) >= rule.min_sure_core_voxels
    )
    dropped = whole.drop(grid, [_TC, _WT, _ET])
    inside = tumour[_WT] > 0.5
    for region in (_TC, _ET):
        pieces = _Components(tumour, region, inside & (tumour[region] > 0.5))
        pieces.keep = pieces.sizes >= rule.min_speck_voxels
        if region == _ET and pieces.sizes[pieces.keep].sum() < rule.min_enhancing_voxels:
            pieces.keep[:] = False
        if rule.min_sure_focus_voxels is not None:
            pieces.keep |= pieces.sure(region) >= rule.min_sure_focus_voxels
        dropped += pieces.drop(grid, [region])
        inside &= tumour[region] > 0.5
    return cleaned, sorted(dropped, key=lambda each: -each["volume_ml"])


def dropped_warnings(dropped: Sequence[Dropped]) -> list[str]:
    """Return a sentence if the clean-up dropped a candidate that is large enough to matter."""
    volumes = [f"{d['volume_ml']:.1f}" for d in dropped if d["volume_ml"] >= _WORTH_A_WARNING_ML]
    if not volumes:
        return []
    what = "candidates" if volumes[1:] else "a candidate"
    return [f"The model was unsure of {what} of {', '.join(volumes)} mL, left out of the mask."]


class _Components:
    """The connected components of a mask; `sizes` and `keep` have an entry for each."""

    def __init__(self, probabilities: np.ndarray, region: int, mask: np.ndarray) -> None:
        self.probabilities, self.region = probabilities, region
        self.labels, self.count = components(mask)
        self.statistics = cc3d.statistics(self.labels)
        self.sizes = self.statistics["voxel_counts"][1:]
        self.keep = np.ones(self.count, bool)

    def sure(self, region: int) -> np.ndarray:
        labels = self.labels[self.probabilities[region] > _SURE]
        return np.bincount(labels, minlength=self.count + 1)[1:]

    def drop(self, grid: Grid, regions: Sequence[int]) -> list[Dropped]:
        """Zero these regions in the components that are not kept, and describe those."""
        dropped = []
        for label in np.flatnonzero(~self.keep) + 1:
            box = self.statistics["bounding_boxes"][label]
            own, part = self.labels[box] == label, self.probabilities[last_axes(box)]
            centre_mm = apply_affine(grid.affine, self.statistics["centroids"][label])
            dropped.append(
                Dropped(
                    region=NETWORK_REGIONS[self.region],
                    volume_ml=round(int(self.sizes[label - 1]) * grid.voxel_mm3 / 1000, 3),
                    centre_mm=centre_mm.round(1).tolist(),
                    probability=round(float(part[self.region][own].max()), 3),
                )
            )
            for region in regions:
                part[region][own] = 0
        return dropped
