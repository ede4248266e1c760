"""What a file holds, by its voxels: a scan, a mask of the brain, or a mask of a tumour."""

from pathlib import Path

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid
from glioseg.transforms.core.nifti import read_header, read_volume

SCAN, ANATOMY, TUMOUR = "scan", "anatomy", "tumour"

_MOST_LABELS = 32  # an 8-bit scan has several times as many values
_SMALLEST_BRAIN_ML, _LARGEST_TUMOUR_ML = 10, 600
_SMALL_SHARE_OF_GRID = 0.05  # a brain fills more of any grid that is made for a head
_MOST_OF_THE_SCAN = 0.7


def content_of(path: Path, scan: Path | None = None) -> str | None:
    """Return SCAN, ANATOMY or TUMOUR, or None for a file that can't be read.

    A mask of the brain or its tissues is told from a tumour's by its volume, or by its share of
    the `scan`, which is read only if the volume leaves a doubt.
    """
    try:
        volume, header = read_volume(path)
    except InputError:
        return None
    voxels = volume.voxels.ravel(order="K")
    marked = np.count_nonzero(voxels)
    is_sparse = marked < _SMALL_SHARE_OF_GRID * voxels.size
    if not is_sparse and len(np.unique(voxels[:: marked // 20_000 | 1])) > _MOST_LABELS:
        return SCAN
    marked_ml = marked / header.volumes * header.grid.voxel_mm3 / 1000
    if marked_ml > _LARGEST_TUMOUR_ML:
        return ANATOMY
    if scan is None or is_sparse or marked_ml < _SMALLEST_BRAIN_ML:
        return TUMOUR
    return ANATOMY if marked_ml > _MOST_OF_THE_SCAN * _filled_ml(scan) else TUMOUR


def _filled_ml(scan: Path) -> float:
    """Return the volume of what stands out from a scan's background."""
    try:
        volume, _ = read_volume(scan)
    except InputError:
        return np.inf
    sample = np.nan_to_num(volume.voxels[0, ::2, ::2, ::2].astype(np.float32))
    apart = np.abs(sample - sample[0, 0, 0])
    share = np.mean(apart > 0.1 * np.percentile(apart, 99))
    return float(share * np.prod(volume.grid.extent_mm) / 1000)


def grid_of(path: Path) -> Grid | None:
    """Return a file's grid, or None if it can't be read: that is reported when it is used."""
    try:
        return read_header(path).grid
    except InputError:
        return None


def are_copies(first: Path, second: Path) -> bool:
    """Tell whether two files, perhaps of two formats, hold the same voxels in the same place."""
    try:
        one, other = read_volume(first)[0], read_volume(second)[0]
    except InputError:
        return False
    return one.grid.same_voxels(other.grid) and np.array_equal(one.on(other.grid), other.voxels)
