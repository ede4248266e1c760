"""Turning one result into its record and its files, before any of them is written."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glioseg import __version__
from glioseg.pipeline.inference.case_files import Wanted, draw_case, encode_files
from glioseg.pipeline.inference.result import Item, Segmentation
from glioseg.pipeline.measuring.brain import measure_brain
from glioseg.pipeline.measuring.case import measure_case, measure_labels
from glioseg.pipeline.measuring.masks import FoundMask
from glioseg.pipeline.measuring.records import CaseRecord, mask_name, scans_item
from glioseg.pipeline.measuring.stamps import stamped
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.mask_files import read_labels
from glioseg.transforms.core.nifti import gzipped


class Products(NamedTuple):
    """All that is written for one case."""

    record: CaseRecord
    files: dict[str, bytes]  # by their paths in the folder; the model's mask, if any, comes last
    drawings: dict[str, bytes]


def own_products(
    item: Item, content: str, recipe: str, result: Segmentation, wanted: Wanted
) -> Products:
    """Return all that the model's mask of a case gives. `CaseRecord` explains the digests."""
    mask = stamped(result.mask)
    data, labels = gzipped(mask), Volume(np.asanyarray(mask.dataobj), result.depths.affine)
    record = CaseRecord(
        item["case"],
        scans_item(item),
        str(result.scheme),
        content,
        recipe,
        __version__,
        truth=str(item.get("label", "")),
        covers="volume" if result.volumes_ml else "slice",
        stamp=mask.header["descrip"].item().decode(),
        warnings=list(result.warnings),
        doubt=None if result.doubt is None else round(result.doubt, 4),
        region_doubt={region: round(doubt, 4) for region, doubt in result.region_doubt.items()},
        dropped=None if result.doubt is None else [dict(each) for each in result.dropped],
        measured=hashlib.sha256(data).hexdigest(),
        edited=False,
    )
    record = _with_scans(record, result)
    record = replace(record, measures=measure_labels(record, labels))
    products = _products(item, record, result, labels, wanted)
    products.files[mask_name(record.case)] = data
    return products


def corrected_products(
    item: Item, content: str, correction: FoundMask, result: Segmentation, wanted: Wanted
) -> Products:
    """Return a case's files for a corrected mask. Of the model's result, only the scans count."""
    assert correction.record is not None
    record = replace(correction.record, item=scans_item(item), content=content, measured="")
    if content != correction.record.content:
        warning = "Its scans or its label scheme have changed since this mask was made."
        record = replace(record, warnings=[*record.warnings, warning])
    record = measure_case(_with_scans(record, result), correction)
    labels = read_labels(correction.path, parse_scheme(record.label_scheme))
    grid = result.depths.grid
    labels = Volume(labels.on(grid, order=0), grid.affine)
    return _products(item, record, result, labels, wanted)


def _with_scans(record: CaseRecord, result: Segmentation) -> CaseRecord:
    record = replace(record, sequences=list(result.sequences), notes=list(result.notes))
    if not result.scans_prepared:
        return replace(record, reference=result.sequences[0])
    brain = measure_brain(result.scans.brain())._asdict() if record.covers == "volume" else None
    return replace(record, reference=next(iter(result.scans.volumes)), brain=brain)


def _products(
    item: Item, record: CaseRecord, result: Segmentation, labels: Volume, wanted: Wanted
) -> Products:
    files, warnings = encode_files(record, result, labels, wanted)
    record = replace(
        record,
        warnings=list(dict.fromkeys(record.warnings + warnings)),
        template=wanted.template_digest,
        drawn=record.measured,
    )
    return Products(record, files, draw_case(record, result, labels, item) if wanted.report else {})
