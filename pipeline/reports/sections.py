"""Choosing the slices of a case that its picture shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glioseg.pipeline.reports.view import MARK_TITLES, CaseView, Mark
from glioseg.transforms.core.geometry import Box, bounding_box
from glioseg.transforms.core.labels import REGION_DEPTHS

_CORE = ("TC", "ET")
_CORE_FRAME_MM, _CORE_MARGIN_MM = 100, 10
_THICK_SLICE_MM = 3
_SMALLEST_ML = {"missed": 0.05, "false": 0.05, "lesion": 0.05, "dropped": 0.25}  # worth a tile
_MOST_MARKS = 3


@dataclass(frozen=True)
class Section:
    """One slice of `CaseView.grid`, and what is drawn on it.

    Attributes:
        frame: the box of the grid that fills the tile.
        sequence: None where the case has no scan.
        mask: the number of the mask among the view's.
        mark: the lesion or candidate that the slice was chosen for, if any.
    """

    axis: int
    index: int
    frame: Box
    sequence: str | None
    regions: tuple[str, ...]
    mask: int
    mark: Mark | None = None


def choose_sections(view: CaseView) -> list[list[Section]]:
    """Return rows of sections: the whole tumour, the core, and the lesions that those pass by.

    Each plane cuts the largest error where there is a truth, and else the largest section of
    the tumour. Two masks get a row each, with the same slices.
    """
    groups: list[tuple[str, ...]] = [("WT",)]
    has_core = any(tumour.voxels.max() >= REGION_DEPTHS["TC"] for tumour in view.tumours)
    if has_core or ("TC" in view.regions and "t1ce" in view.greys):
        groups.append(_CORE)
    rows = []
    for regions in groups:
        indices, sequence = _largest_sections(view, regions), _sequence_for(view, regions)
        frame = _around_core(view) if regions is _CORE else view.frame
        rows += [
            [Section(axis, indices[axis], frame, sequence, regions, mask) for axis in view.axes]
            for mask in range(len(view.masks))
        ]
    if view.is_slice:
        return [[section for row in rows for section in row]]
    others = _other_marks(view, [section for row in rows for section in row])
    return [*rows, others] if others else rows


def clipped(depths: np.ndarray, regions: Sequence[str]) -> np.ndarray:
    """Return depths that differ only where these regions, which lie one in another, do."""
    return np.clip(depths, REGION_DEPTHS[regions[0]] - 1, REGION_DEPTHS[regions[-1]])


def _sequence_for(view: CaseView, regions: Sequence[str]) -> str | None:
    order = ("flair", "t2", "t1ce", "t1") if "WT" in regions else ("t1ce", "t1", "flair", "t2")
    return next((name for name in order if name in view.greys), None)


def _around_core(view: CaseView) -> Box:
    """Return a cube around every core: at the brain's scale, contours would hide a thin rim."""
    cores = np.maximum.reduce([tumour.voxels for tumour in view.tumours]) >= REGION_DEPTHS["TC"]
    if not (box := bounding_box(cores)):
        return view.frame
    core = view.tumours[0].grid.cropped(box)
    side_mm = max(core.extent_mm.max() + 2 * _CORE_MARGIN_MM, _CORE_FRAME_MM)
    frame = []
    for inner, outer, spacing_mm in zip(
        view.grid.box_around(core), view.frame, core.spacing_mm, strict=True
    ):
        count = min(round(side_mm / spacing_mm), outer.stop - outer.start)
        start = min(max((inner.start + inner.stop - count) // 2, outer.start), outer.stop - count)
        frame.append(slice(start, start + count))
    return tuple(frame)


def _largest_sections(view: CaseView, regions: Sequence[str]) -> list[int]:
    """Return, for each axis, the slice that holds most of the first thing that there is to show."""
    depths = [tumour.voxels for tumour in view.tumours]
    deepest = np.maximum.reduce(depths)
    subjects = [deepest >= REGION_DEPTHS[regions[0]], deepest > 0]
    if view.truth:
        *masks, truth = (clipped(each, regions) for each in depths)
        # A thin rim of error has its largest area in a slice that only grazes the tumour.
        errors = [_eroded(mask != truth, view.grid.spacing_mm) for mask in masks]
        subjects.insert(0, np.logical_or.reduce(errors))
    subject = next((each for each in subjects if each.any()), None)
    if subject is None:
        return [(side.start + side.stop) // 2 for side in view.frame]
    box = view.grid.box_around(view.tumours[0].grid)
    areas = (subject.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    return [side.start + middle_of_largest(area) for side, area in zip(box, areas, strict=True)]


def middle_of_largest(areas: np.ndarray) -> int:
    """Return the slice with the largest area; of several, the middle one."""
    largest = np.flatnonzero(areas == areas.max())
    return int(largest[len(largest) // 2])


def _eroded(mask: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Take a voxel off every side, except across thick slices."""
    result = mask.copy(order="K")
    for axis in np.flatnonzero(spacing_mm < _THICK_SLICE_MM):
        source, target = mask.swapaxes(0, axis), result.swapaxes(0, axis)
        target[1:] &= source[:-1]
        target[:-1] &= source[1:]
    return result


def _other_marks(view: CaseView, shown: list[Section]) -> list[Section]:
    """Return an axial section through each of the largest marks that no other section cuts."""
    marks = [
        (number, mark)
        for number, mask in enumerate(view.masks)
        for mark in mask.marks
        if mark.volume_ml >= _SMALLEST_ML.get(mark.kind, np.inf)
    ]
    marks.sort(key=lambda pair: (-pair[1].volume_ml, list(MARK_TITLES).index(pair[1].kind)))
    added: list[Section] = []
    for number, mark in marks:
        centre = view.index_of(mark.centre_mm)
        reach = 0.7 * mark.radius_mm / view.grid.spacing_mm
        is_cut = any(
            abs(centre[each.axis] - each.index) <= reach[each.axis]
            for each in (*shown, *added)
            if each.mask == number and mark.region in each.regions
        )
        if not is_cut:
            regions = _CORE if mark.region in _CORE else ("WT",)
            sequence = _sequence_for(view, regions)
            added.append(Section(2, centre[2], view.frame, sequence, regions, number, mark))
        if len(added) == _MOST_MARKS:
            break
    return added
