"""The pictures of a case that the overview and a notebook show."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from scipy import ndimage

from glioseg.pipeline.reports.drawing import (
    TINTS,
    draw_contour,
    draw_regions,
    draw_tint,
    grey_volume,
)
from glioseg.pipeline.reports.sections import Section, choose_sections, clipped
from glioseg.pipeline.reports.sheet import PLANES, TILE, Plane, Tile, sheet_of
from glioseg.pipeline.reports.templates import formatted
from glioseg.pipeline.reports.view import MARK_TITLES, CaseView
from glioseg.transforms.core.geometry import Volume, bounding_box, grown
from glioseg.transforms.core.sequences import TITLES

_SKULL_MM = 10  # how much of the head is shown around the brain: the bone, and no face
_BESIDE_MIDLINE_MM = 12  # on the midline, a sagittal plane would show only fluid
_REVIEW_PLANES = {2: "middle axial", 1: "middle coronal", 0: "left parasagittal"}


def case_picture(view: CaseView) -> bytes:
    """Return a WebP of the whole tumour on FLAIR and of the core on T1ce, in three planes each.

    With a truth, the disagreement is tinted. Lesions that those planes pass by get a last row.
    A mask one slice thick is shown in that plane alone.
    """
    rows = choose_sections(view)
    sections = [section for row in rows for section in row]
    key = [*{region: None for section in sections for region in section.regions}]
    tiles = [[_tile(view, section) for section in row] for row in rows]
    return sheet_of(
        view.case, tiles, [*key, *TINTS] if view.truth else key, _caption(view, sections)
    )


def review_picture(case: str, heads: Mapping[str, Volume], brain: Volume) -> bytes:
    """Return a WebP of one brain outline on every sequence, to judge alignment and extraction by.

    Args:
        heads: (X, Y, Z) by sequence. Only the brain and the bone next to it are shown.
        brain: (X, Y, Z), true inside the brain.
    """
    grid = brain.grid.canonical()
    box = bounding_box(brain.on(grid, order=0)) or tuple(slice(0, n) for n in grid.shape)
    centre = [(side.start + side.stop) // 2 for side in box]
    centre[0] = max(centre[0] - round(_BESIDE_MIDLINE_MM / grid.spacing_mm[0]), 0)
    frame = grown(box, round(_SKULL_MM / grid.spacing_mm.min()), grid.shape)
    scans = {name: grey_volume(head) for name, head in heads.items()}
    columns = []
    for axis, name in _REVIEW_PLANES.items():
        plane = Plane(grid, frame, axis, centre[axis])
        inside = plane.pixels(brain) > 0
        near = inside.any() & (
            ndimage.distance_transform_edt(~inside) < _SKULL_MM * plane.pixels_per_mm
        )
        column = []
        for sequence, scan in scans.items():
            pixels = _coloured(plane.pixels(scan, smooth=True) * near)
            draw_contour(pixels, inside, "brain")
            column.append(Tile(pixels, axis, f"{TITLES[sequence]}, {name}"))
        columns.append(column)
    caption = "The brain's outline should follow the brain's edge in every sequence."
    return sheet_of(case, list(zip(*columns, strict=True)), ["brain"], caption)


def _tile(view: CaseView, section: Section) -> Tile:
    plane = Plane(view.grid, section.frame, section.axis, section.index)
    scan = view.greys.get(section.sequence or "")
    pixels = _coloured(
        plane.pixels(scan, smooth=True) if scan else np.zeros((TILE, TILE), np.uint8)
    )
    depths = clipped(plane.pixels(view.tumours[section.mask]), section.regions)
    if view.truth:
        truth = clipped(plane.pixels(view.tumours[-1]), section.regions)
        draw_tint(pixels, truth > depths, "missed")
        draw_tint(pixels, truth < depths, "extra")
    draw_regions(pixels, depths, section.regions)
    title = f"{TITLES.get(section.sequence or '', 'No scan')}, {_slice_name(view, section)}"
    footnote, ring = view.masks[section.mask].title if view.masks[1:] else "", None
    if mark := section.mark:
        footnote = f"{footnote}: {mark.kind}" if footnote else _mark_name(section)
        radius = (mark.radius_mm * 1.5 + 5) * plane.pixels_per_mm
        ring = (*plane.pixel_of(view.index_of(mark.centre_mm)), radius)
    return Tile(pixels, section.axis, title, footnote, ring)


def _coloured(levels: np.ndarray) -> np.ndarray:
    return np.stack([levels] * 3, axis=2)


def _slice_name(view: CaseView, section: Section) -> str:
    return f"{PLANES[section.axis]} {view.slice_number(section.axis, section.index)}"


def _mark_name(section: Section) -> str:
    mark = section.mark
    return f"{MARK_TITLES[mark.kind]}, {formatted('mL', mark.volume_ml)} mL" if mark else ""


def _caption(view: CaseView, sections: Sequence[Section]) -> str:
    """Say in text what the tiles' labels say: on a telephone those are too small to read."""

    def subject(section: Section) -> str:
        name = _mark_name(section) or ("Whole tumour" if "WT" in section.regions else "Core")
        owner = f" of {view.masks[section.mask].title}" if view.masks[1:] else ""
        return name + owner + (f" on {TITLES[section.sequence]}" if section.sequence else "")

    return " ".join(
        f"{name}: {', '.join(_slice_name(view, section) for section in group)}."
        for name, group in groupby(sections, subject)
    )
