"""A case's viewer: one page that holds its scans and masks, and needs no server or network.

The page gets each scan on its own grid, as JPEG, and the browser resamples what it shows. Of the
formats that browsers decode, JPEG alone is both small enough and quick to write. Masks are exact.
"""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL import Image

from glioseg.pipeline.files import readable
from glioseg.pipeline.reports.sections import middle_of_largest
from glioseg.pipeline.reports.sheet import PLANES, SIDES
from glioseg.pipeline.reports.templates import as_base64, rendered
from glioseg.pipeline.reports.view import MARK_TITLES, CaseView, Figures, ShownMask
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import REGION_DEPTHS
from glioseg.transforms.core.sequences import TITLES

VIEWERS = "cases"  # the folder, beside report.html

_DATA_BYTES = 1_700_000  # of text; with the page's code and the case's pictures, under 2 MB
_QUALITIES = (92, 86, 80, 74, 66, 55, 40, 25, 10)
_MOST_VOXELS = 6_000_000  # a large brain at 1 mm has five million; finer scans are halved
_STRIP_ROWS = 4096  # every browser decodes a picture of this height
_SAMPLE_STEP = 12  # slices, to foretell a scan's size by
_MOST_MARKS = 100  # of one kind in one mask


def viewer_path(folder: Path, case: str) -> Path:
    """Return where a case's viewer belongs in an output folder."""
    return folder / VIEWERS / f"{case}.html"


def viewer_page(view: CaseView) -> bytes:
    """Return the whole of `cases/<case>.html`."""
    tumours = [as_base64(isal_zlib.compress(each.voxels.tobytes("F"), 2)) for each in view.tumours]
    scans = {name: _within_limit(scan) for name, scan in view.greys.items()}
    strips = _strips_within(scans, (_DATA_BYTES - sum(map(len, tumours))) * 3 // 4)
    box = view.grid.box_around(view.tumours[0].grid)
    data = {
        "shape": view.grid.shape,
        "spacing": view.grid.spacing_mm.tolist(),
        "affine": view.grid.affine[:3].tolist(),
        "reversed": [view.slice_number(axis, 1) < view.slice_number(axis, 0) for axis in range(3)],
        "frame": [(side.start, side.stop) for side in view.frame],
        "start": _start(view),
        "depths": {region: REGION_DEPTHS[region] for region in view.regions},
        "scans": {
            name: {
                "shape": scan.grid.shape,
                "indices": scan.grid.indices_of(view.grid)[:3].tolist(),
                "strips": [as_base64(strip) for strip in strips[name]],
            }
            for name, scan in scans.items()
        },
        "box": [(side.start, side.stop) for side in box],
        "titles": [readable(mask.title) for mask in view.masks],
        "masks": tumours[: len(view.masks)],
        "truth": tumours[-1] if view.truth else None,
    }
    halved = [TITLES[name] for name, scan in scans.items() if scan is not view.greys[name]]
    notes = [f"To keep this page small, it shows {', '.join(halved)} in larger voxels."]
    pieces = rendered(
        "viewer.html",
        view=view,
        data=data,
        notes=[*view.notes, *(notes if halved else [])],
        sequences={name: TITLES[name] for name in scans},
        planes=[(axis, PLANES[axis], SIDES[axis]) for axis in view.axes],
        panels=[
            (mask, _figures(view, number), _mark_groups(view, mask))
            for number, mask in enumerate(view.masks)
        ],
    )
    return b"".join(pieces)


def _start(view: CaseView) -> list[int]:
    """Return the voxel to open on: the middle of the largest axial section, or of the brain."""
    tumour = next((each for each in view.tumours if each.voxels.any()), None)
    if tumour is None:
        return [(side.start + side.stop - 1) // 2 for side in view.frame]
    z = middle_of_largest(np.count_nonzero(tumour.voxels, axis=(0, 1)))
    section = np.argwhere(tumour.voxels[:, :, z])
    x, y = section[np.square(section - section.mean(axis=0)).sum(axis=1).argmin()]
    return view.index_of((tumour.affine @ [x, y, z, 1])[:3])


def _figures(view: CaseView, number: int) -> Figures:
    volumes = {"Mask mL": view.volumes_ml(number), "Truth mL": view.truth and view.volumes_ml(-1)}
    return {name: row for name, row in volumes.items() if row} | dict(view.masks[number].figures)


def _mark_groups(view: CaseView, mask: ShownMask) -> list[dict[str, Any]]:
    groups = []
    for kind, title in MARK_TITLES.items():
        marks = [mark for mark in mask.marks if mark.kind == kind]
        marks.sort(key=lambda mark: -mark.volume_ml)
        listed = [(mark, view.index_of(mark.centre_mm)) for mark in marks[:_MOST_MARKS]]
        if marks:
            groups.append({"kind": kind, "title": title, "count": len(marks), "marks": listed})
    return groups


def _within_limit(scan: Volume) -> Volume:
    """Average pairs of voxels along the finest axis until the scan is small enough."""
    while scan.voxels.size > _MOST_VOXELS:
        axis = int(scan.grid.spacing_mm.argmin())
        planes = scan.voxels.swapaxes(0, axis)
        means = (planes[:-1:2].astype(np.uint16) + planes[1::2]) // 2
        halving = np.eye(4)
        halving[axis, [axis, 3]] = 2, 0.5
        scan = Volume(means.astype(np.uint8).swapaxes(0, axis), scan.affine @ halving)
    return scan


def _strips_within(scans: Mapping[str, Volume], budget: int) -> dict[str, list[bytes]]:
    """Encode the scans at the best quality that fits a number of bytes."""

    def encoded(quality: int, step: int) -> dict[str, list[bytes]]:
        return {name: _strips(scan.voxels[..., ::step], quality) for name, scan in scans.items()}

    def size(strips: Mapping[str, list[bytes]]) -> int:
        return sum(len(strip) for each in strips.values() for strip in each)

    thinnest = min((scan.grid.shape[2] for scan in scans.values()), default=0)
    step = int(np.clip(thinnest // _SAMPLE_STEP, 1, _SAMPLE_STEP))
    for quality in _QUALITIES[:-1]:
        if step > 1 and size(encoded(quality, step)) * step > 0.98 * budget:
            continue
        if size(strips := encoded(quality, 1)) <= budget:
            return strips
    return encoded(_QUALITIES[-1], 1)


def _strips(levels: np.ndarray, quality: int) -> list[bytes]:
    """Return (X, Y, Z) grey levels as JPEGs of whole slices, each under the one before."""
    width, height, depth = levels.shape
    count, strips = max(_STRIP_ROWS // height, 1), []
    for start in range(0, depth, count):
        buffer, rows = io.BytesIO(), levels[..., start : start + count].T.reshape(-1, width)
        Image.fromarray(rows).save(buffer, "jpeg", quality=quality)
        strips.append(buffer.getvalue())
    return strips
