"""Matching predicted lesions to true ones, as the BraTS challenges do."""

from collections.abc import Iterator, Sequence

import cc3d
import numpy as np
from nibabel import affines

from glioseg.pipeline.reports.view import Mark
from glioseg.pipeline.scoring.rules import DEFAULT_RULES, LesionRules
from glioseg.transforms.core.components import components
from glioseg.transforms.core.geometry import Grid, Volume, bounding_box
from glioseg.transforms.core.labels import REGION_DEPTHS


class Matching:
    """Which predicted components belong to which true lesions, for two (X, Y, Z) boolean masks.

    Attributes:
        components, lesions: the prediction's and the truth's voxels, numbered from 1.
        component_voxels, lesion_voxels: their sizes, by number.
        matched: for each true lesion that counts, the components that touch it once it is dilated.
        false: the components that touch no true lesion, of whatever size.
    """

    def __init__(
        self, pred: np.ndarray, truth: np.ndarray, dilations: int, ignored_voxels: float
    ) -> None:
        self.components, count = components(pred)
        self.component_voxels = np.bincount(self.components[pred], minlength=count + 1)
        box = bounding_box(truth, margin=dilations) or (slice(0, 1),) * 3
        zones, _ = components(dilated(truth[box], dilations))
        self.lesions = np.zeros_like(truth, zones.dtype)
        np.multiply(zones, truth[box], out=self.lesions[box])
        self.lesion_voxels = np.bincount(zones[truth[box]])
        touching = pred[box] & (zones > 0)
        pairs = zones[touching].astype(np.int64) * (count + 1) + self.components[box][touching]
        # Neighbours mostly share a pair, so dropping repeats first leaves little to sort.
        pairs = np.unique(pairs[np.diff(pairs, prepend=-1) != 0])
        lesion_of_pair, component_of_pair = np.divmod(pairs, count + 1)
        self.matched = {
            int(lesion): component_of_pair[lesion_of_pair == lesion]
            for lesion in np.flatnonzero(self.lesion_voxels > ignored_voxels + 1e-3)
        }
        self.false = np.setdiff1d(np.arange(1, count + 1), component_of_pair)


def region_masks(
    pred: np.ndarray, truth: Volume, regions: Sequence[str], margin: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray, Grid]]:
    """Yield each region with its two boolean masks, cut to a box around both, and their grid."""
    depths, grid = [pred, truth.voxels], truth.grid
    for region, depth in REGION_DEPTHS.items():  # each lies within the one before
        if region in regions:
            either = np.maximum(depths[0], depths[1]) >= depth
            box = bounding_box(either, margin) or (slice(0, 1),) * 3
            depths, grid = [np.ascontiguousarray(each[box]) for each in depths], grid.cropped(box)
            yield region, depths[0] >= depth, depths[1] >= depth, grid


def lesion_marks(
    pred: Volume, truth: Volume, regions: Sequence[str], rules: LesionRules = DEFAULT_RULES
) -> list[Mark]:
    """Return the place and volume of each found, missed and false lesion, given depths."""
    marks = []
    on_truth = pred.on(truth.grid, order=0)
    for region, ours, theirs, grid in region_masks(on_truth, truth, regions, rules.dilations):
        found = Matching(ours, theirs, rules.dilations, rules.ignored_in(region) / grid.voxel_mm3)
        kinds = {n: "found" if len(parts) else "missed" for n, parts in found.matched.items()}
        marks += _marks(found.lesions, kinds, grid, region)
        marks += _marks(
            found.components, dict.fromkeys(found.false.tolist(), "false"), grid, region
        )
    return marks


def _marks(numbered: np.ndarray, kinds: dict[int, str], grid: Grid, region: str) -> list[Mark]:
    if not kinds:
        return []
    facts = cc3d.statistics(numbered, no_slice_conversion=True)
    centres_mm = affines.apply_affine(grid.affine, facts["centroids"]).tolist()
    volumes_ml = (facts["voxel_counts"] * grid.voxel_mm3 / 1000).tolist()
    return [Mark(kind, centres_mm[n], volumes_ml[n], region) for n, kind in kinds.items()]


def dilated(mask: np.ndarray, times: int) -> np.ndarray:
    """Dilate with the 18-neighbour element, as the union of three 3x3 squares.

    `scipy.ndimage.binary_dilation` gives the same, but takes longer than all the other scoring.
    """
    for _ in range(times):
        along_x, along_y = _widened(mask, 0), _widened(mask, 1)
        mask = _widened(along_x, 1) | _widened(along_x | along_y, 2)
    return mask


def _widened(mask: np.ndarray, axis: int) -> np.ndarray:
    result = mask.copy(order="K")
    source, target = mask.swapaxes(0, axis), result.swapaxes(0, axis)
    target[1:] |= source[:-1]
    target[:-1] |= source[1:]
    return result
