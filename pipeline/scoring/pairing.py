"""Putting a prediction and its truth on one grid, or telling which of the two is misplaced."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.measuring.masks import FoundMask
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume
from glioseg.transforms.core.nifti import read_header


class MisplacedTruthError(InputError):
    """A true mask's header is wrong, which is no fault of the prediction."""


def paired(
    case: Case, pred: Volume, file: FoundMask, truth: Volume, by_voxel: bool = False
) -> tuple[Volume, Volume]:
    """Return a case's prediction and its truth on one grid.

    Args:
        by_voxel: where the headers disagree but the shapes are equal, ignore the misplaced one.

    Raises:
        MisplacedTruthError: the truth lies on none of its scans, or has lost its origin.
        InputError: the prediction is misplaced.
    """
    if truth.grid.same_voxels(pred.grid):
        return _on(pred, truth.grid), truth
    scans = _scan_grids(case)
    truth_on_scan, pred_on_scan = (any(map(v.grid.same_voxels, scans)) for v in (truth, pred))
    # Viewers crop a mask to its tumour, and a mask of glioseg's may reach past a short scan.
    if pred.grid.holds(truth.grid) and not truth_on_scan and (scans or _is_slicer_s(case.label)):
        return pred, _on(truth, pred.grid)
    cropped = truth.grid.holds(pred.grid) and (file.edited or _is_slicer_s(file.path))
    widened = file.record and any(map(pred.grid.holds, scans))
    if cropped or (truth_on_scan and (pred_on_scan or widened)):
        return _on(pred, truth.grid), truth
    lost_origin = pred.affine[:3, 3].any() and not truth.affine[:3, 3].any()
    truth_is_misplaced = not truth_on_scan if scans else lost_origin
    same_shape = pred.grid.shape == truth.grid.shape
    if by_voxel and same_shape:
        affine = pred.affine if truth_is_misplaced else truth.affine
        return Volume(pred.voxels, affine), Volume(truth.voxels, affine)
    remedy = " To compare them voxel for voxel, add --match-voxels." * same_shape
    if truth_is_misplaced:
        other = f"its scan has {scans[0]}" if scans else f"its prediction has {pred.grid}"
        raise MisplacedTruthError(
            f"its true mask {case.label} is misplaced: it has {truth.grid}, but {other}. Repair "
            f"the truth's header.{remedy}"
        )
    raise InputError(f"its prediction has {pred.grid}, but its truth has {truth.grid}.{remedy}")


def empty_like(truth: Volume) -> Volume:
    """Return a mask with no tumour, which stands in for a prediction that can't be used."""
    return Volume(np.zeros_like(truth.voxels), truth.affine)


def _on(mask: Volume, grid: Grid) -> Volume:
    return Volume(mask.on(grid, order=0), grid.affine)


def _is_slicer_s(path: Path | None) -> bool:
    return str(path).lower().endswith(".seg.nrrd")


def _scan_grids(case: Case) -> list[Grid]:
    grids = []
    for path in () if case.dicom else case.images:
        with suppress(InputError):  # scores need no scan, so a bad one fails nothing
            grids.append(read_header(path).grid)
    return grids
