"""Measuring one mask file, with what its scans add: the brain's volume and its midline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glioseg.pipeline.cases.case import item_files
from glioseg.pipeline.measuring.brain import Brain, measure_brain
from glioseg.pipeline.measuring.lesions import measure_mask
from glioseg.pipeline.measuring.masks import FoundMask
from glioseg.pipeline.measuring.records import CaseRecord
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.mask_files import read_labels
from glioseg.transforms.core.nifti import read_header
from glioseg.transforms.core.scans import Scans, read_scans
from glioseg.transforms.core.sequences import REFERENCE_ORDER
from glioseg.transforms.scanner import has_skull
from glioseg.transforms.scanner.background import without_noise

_MIN_SHARED_VIEW = 0.8
_MAX_ENDS_MM2 = 1500  # of a brain's two outermost slices; more, and the scan has probably cut it


def measure_case(record: CaseRecord, mask: FoundMask) -> CaseRecord:
    """Return the record with the measures of this file, which it may well have already.

    Scans that are unreadable, or that lie elsewhere than the mask, cost only the brain's volume
    and the side, with a warning.
    """
    with_scans = record.covers == "volume" and has_scans(record.item)
    if record.measured == mask.sha256 and (record.brain or not with_scans):
        return record
    labels, warnings = read_labels(mask.path, parse_scheme(record.label_scheme)), []
    if with_scans:
        try:
            item = with_converted_dicom(record.item)
            reference, grid = _reference_of(item, labels.grid, record.reference)
            if grid.holds(labels.grid):  # a viewer may have cropped it, or turned its axes
                labels = Volume(labels.on(grid), grid.affine)
            brain = record.brain or _brain(item, reference)._asdict()
            record = replace(record, reference=reference, brain=brain)
        except InputError as error:
            warnings.append(f"The scans were not used: {error}")
            record = replace(record, reference="", brain=None)
    measures = measure_labels(record, labels) | {"warnings": warnings}
    return replace(record, measures=measures, measured=mask.sha256, edited=mask.edited)


def measure_labels(record: CaseRecord, labels: Volume) -> dict[str, Any]:
    """Return a case's `measures` for (X, Y, Z) labels in its scheme."""
    if record.covers == "slice":
        return {"tumour_detected": bool(labels.voxels.any())}
    brain = Brain(**record.brain) if record.brain else None
    return measure_mask(labels, parse_scheme(record.label_scheme), brain)


def has_scans(item: Mapping[str, Any]) -> bool:
    """Tell whether an item names its scans, and they are still there."""
    return "sequences" in item and all(path.exists() for path in item_files(item))


def reference_scan(record: CaseRecord) -> Volume | None:
    """Return the (X, Y, Z) scan in whose space a case's mask lies, if it is at hand."""
    if not record.reference or not has_scans(record.item):
        return None
    return _scans(with_converted_dicom(record.item), [record.reference]).reference


def with_converted_dicom(item: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return an item whose `image` the reader takes, with any DICOM series converted."""
    if "dicom" not in item:
        return item
    from glioseg.pipeline.dicom.convert import with_converted_series

    return with_converted_series(item)


def _scans(item: Mapping[str, Any], wanted: Sequence[str]) -> Scans:
    scans = read_scans(item["image"], item["sequences"], wanted)
    return replace(scans, volumes={name: without_noise(v) for name, v in scans.volumes.items()})


def _reference_of(item: Mapping[str, Any], mask: Grid, expected: str) -> tuple[str, Grid]:
    """Return the sequence on whose voxels a mask was drawn, or else in whose view it lies."""
    names, sources = item["sequences"], item["image"]
    sources = sources * len(names) if len(sources) == 1 else sources
    order = [name for name in (expected, *REFERENCE_ORDER) if name in names]
    grids = {name: read_header(sources[names.index(name)]).grid for name in order}
    for name, grid in grids.items():
        if grid.holds(mask) or mask.holds(grid):
            return name, grid
    grid = grids[order[0]]
    shared, *views = (g.extent_mm.prod() for g in (grid.cropped(grid.box_around(mask)), grid, mask))
    # The scan's shape in another place is a mask that has lost its header's geometry.
    if mask.shape == grid.shape or shared < _MIN_SHARED_VIEW * min(views):
        raise InputError(f"they have {grid}, but the mask lies elsewhere, with {mask}.")
    return order[0], grid


def _brain(item: Mapping[str, Any], reference: str) -> Brain:
    """A head shares its brain's midline. Its brain's volume would need `segment`'s stripping."""
    scans = _scans(item, [reference])
    if has_skull(scans.reference):
        return measure_brain(scans.reference)._replace(volume_ml=None)
    brain = scans.brain()
    ends = [np.count_nonzero(brain.voxels.take([0, -1], axis)) for axis in range(3)]
    if max(ends / brain.grid.spacing_mm) * brain.grid.voxel_mm3 > _MAX_ENDS_MM2:
        scans = _scans(item, REFERENCE_ORDER)  # the others may cover what this one cuts off
        brains = {k: v for k, v in scans.volumes.items() if k == reference or not has_skull(v)}
        brain = replace(scans, volumes=brains).brain()
    return measure_brain(brain)
