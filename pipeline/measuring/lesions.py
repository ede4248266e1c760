"""What one mask holds: its volumes, and each lesion's size and place."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from nibabel import affines, orientations
from scipy import ndimage

from glioseg.pipeline.measuring.brain import Brain
from glioseg.pipeline.measuring.diameters import rano_diameters
from glioseg.transforms.core.geometry import Grid, Volume, bounding_box
from glioseg.transforms.core.labels import REGION_DEPTHS, LabelScheme

MAX_SPECK_MM3 = 50  # BraTS leaves pieces this small out of its count of lesions too
_BOTH_SHARE = 0.1  # of a tumour's volume, on its lesser side
_BOTH_ML = 0.5  # a lesion 10 mm across, which RANO would measure


def number_lesions(depths: Volume) -> Volume:
    """Number a mask's lesions from 1, largest first, in the box around its tumour.

    A lesion is a piece of the whole tumour whose voxels touch, if only at a corner. Specks get
    the number -1.
    """
    tumour = _tumour_box(depths)
    pieces, count = ndimage.label(tumour.voxels, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[tumour.voxels > 0], minlength=count + 1)
    numbers = np.empty(count + 1, np.int32)
    numbers[np.argsort(-sizes, kind="stable")] = np.arange(1, count + 2)
    numbers[sizes * tumour.grid.voxel_mm3 < MAX_SPECK_MM3 + 1e-3] = -1
    numbers[0] = 0
    return Volume(numbers[pieces], tumour.affine)


def measure_mask(labels: Volume, scheme: LabelScheme, brain: Brain | None) -> dict[str, Any]:
    """Return a mask's columns of volumes.csv, with its rows of lesions.csv under `lesion_rows`.

    What the scheme does not tell apart is absent, and so is the side without `brain`.

    Args:
        labels: (X, Y, Z) values of `scheme`.
    """
    content = _tumour_box(labels)
    depths = Volume(scheme.to_depths(content.voxels), content.affine)
    numbers = number_lesions(depths)
    rows = [
        {"lesion": number, **_measure_lesion(lesion, scheme.regions, brain)}
        for number, lesion in enumerate(_each_lesion(depths, numbers), 1)
    ]
    measures = {
        **_region_volumes(depths, scheme.regions),
        **{
            f"{tissue}_ml": _volume_ml(np.isin(content.voxels, values, kind="sort"), labels.grid)
            for tissue, values in scheme.legend.items()
        },
        "lesions": len(rows),
        "specks_ml": _volume_ml(numbers.voxels < 0, labels.grid),
        "side": _side_of_all(rows) if brain and rows else None,
        "slice_mm": round(float(labels.grid.spacing_mm.max()), 2),
        "tumour_detected": bool(depths.voxels.any()),
        "tumour_slices": _tumour_slices(depths, labels),
        "lesion_rows": rows,
    }
    if "ET" in scheme.regions:
        measures["et_products_mm2"] = round(sum(row["et_product_mm2"] for row in rows), 1)
    return measures


def _tumour_box(mask: Volume) -> Volume:
    return mask.cropped(bounding_box(mask.voxels) or (slice(0, 1),) * 3)


def _each_lesion(depths: Volume, numbers: Volume) -> Iterator[Volume]:
    tumour = _tumour_box(depths)
    for number, box in enumerate(ndimage.find_objects(numbers.voxels), 1):
        part = tumour.cropped(box)
        yield Volume(part.voxels * (numbers.voxels[box] == number), part.affine)


def _region_volumes(depths: Volume, regions: Sequence[str]) -> dict[str, float]:
    return {
        f"{name.lower()}_ml": _volume_ml(depths.voxels >= REGION_DEPTHS[name], depths.grid)
        for name in regions
    }


def _volume_ml(inside: np.ndarray, grid: Grid) -> float:
    return round(int(np.count_nonzero(inside)) * grid.voxel_mm3 / 1000, 3)


def _measure_lesion(lesion: Volume, regions: Sequence[str], brain: Brain | None) -> dict[str, Any]:
    points_mm = affines.apply_affine(lesion.affine, np.argwhere(lesion.voxels))
    row: dict[str, Any] = _region_volumes(lesion, regions)
    for axis, value in zip("xyz", points_mm.mean(axis=0).tolist(), strict=True):
        row[f"centre_{axis}_mm"] = round(value, 1)
    if "ET" in regions:
        longest, across = (round(length, 1) for length in rano_diameters(lesion))
        row |= {"et_diameter_mm": longest, "et_perpendicular_mm": across}
        row["et_product_mm2"] = round(longest * across, 1)
    if brain:
        left = float(brain.is_left(points_mm).mean())
        row |= {"side": _side(left), "left_percent": round(100 * left, 1)}
    return row


def _side(left_share: float) -> str:
    if min(left_share, 1 - left_share) >= _BOTH_SHARE:
        return "both"
    return "left" if left_share > 0.5 else "right"


def _side_of_all(rows: Sequence[dict[str, Any]]) -> str:
    """A lesion of its own on the other side counts even beside one ten times its size."""
    if {"left", "right"} <= {row["side"] for row in rows if row["wt_ml"] >= _BOTH_ML}:
        return "both"
    shares, sizes = ([row[key] for row in rows] for key in ("left_percent", "wt_ml"))
    return _side(float(np.average(shares, weights=sizes)) / 100)


def _tumour_slices(tumour: Volume, whole: Volume) -> str:
    """Write runs of axial slices as `40 to 72; 90`: a spreadsheet would read 3-12 as a date."""
    axial = int(orientations.io_orientation(whole.affine)[:, 0].argmax())
    first = whole.grid.box_around(tumour.grid)[axial].start
    slices = first + np.flatnonzero(tumour.voxels.any(axis=tuple({0, 1, 2} - {axial})))
    runs = ([n for _, n in run] for _, run in groupby(enumerate(slices), lambda p: p[1] - p[0]))
    return "; ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
