"""Putting a patient's visits in order, and finding the lesions that are new or gone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from glioseg.pipeline.cases.patients import patient_key
from glioseg.pipeline.cases.visits import in_visit_order, is_visit
from glioseg.pipeline.files import digest
from glioseg.pipeline.measuring.case import has_scans, reference_scan
from glioseg.pipeline.measuring.lesions import number_lesions
from glioseg.pipeline.measuring.records import CaseRecord
from glioseg.pipeline.progress import progress
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.extras import require_extra
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.mask_files import read_mask
from glioseg.transforms.core.sequences import TITLES

_THICKER = 1.5  # the ratio of two visits' slices from which a warning is given
_SLACK_MM = 2  # for the alignment's error; half a voxel of the coarser visit is added to it
_NOT_ALIGNED = (
    "Without scans, the visits were not aligned: new and gone lesions hold only if the masks were "
    "in one space already."
)
_UNSEEN = "A new or gone lesion lies outside the other visit's scan, so it may have been there too."


def with_follow_up(records: Sequence[CaseRecord], masks: Mapping[str, Path]) -> list[CaseRecord]:
    """Return the records with each patient's visits in order, and each compared with the last.

    Args:
        masks: each case's file.
    """
    patients = defaultdict(list)
    for record in records:
        patients[patient_key(record.patient)].append(record)
    result: dict[str, CaseRecord] = {}
    pairs = []
    for visits in patients.values():
        try:
            visits, comparison = _in_order(visits), {}
            pairs += [pair for pair in pairwise(visits) if all("wt_ml" in r.measures for r in pair)]
        except InputError as error:
            comparison = {"in_order": False, "warnings": [f"Its visits were not compared. {error}"]}
        result |= {record.case: replace(record, comparison=comparison) for record in visits}
    if pairs:
        futures = prefetch(lambda pair: _compared(*pair, masks), pairs)
        bar = progress(futures, len(pairs), "Comparing visits", unit="visit")
        for (_, later), future in zip(pairs, bar, strict=True):
            result[later.case] = replace(later, comparison=future.result())
    return list(result.values())


def _in_order(records: list[CaseRecord]) -> list[CaseRecord]:
    """Go by names such as `week-2` or `post`; then by DICOM's dates; then by any names' numbers.

    A scanner's folders, such as `ST000001` or an accession number, need not count in time. An
    anonymiser may give every study one date, so the time of day is the last resort.
    """
    names = [record.visit for record in records]
    names_tell = len(names) < 2 or all(map(is_visit, names))
    if not names_tell and (by_day := _by_moment(records, len("YYYYMMDD"))):
        return by_day
    try:
        return [records[names.index(name)] for name in in_visit_order(names)]
    except InputError:
        if by_time := _by_moment(records):
            return by_time
        raise


def _by_moment(records: list[CaseRecord], digits: int | None = None) -> list[CaseRecord]:
    """Sort DICOM studies by their date and time, or its first digits; empty if those don't tell."""
    by_moment = {_moment(record)[:digits]: record for record in records}
    settled = "" not in by_moment and len(by_moment) == len(records)
    return [by_moment[moment] for moment in sorted(by_moment)] if settled else []


def _moment(record: CaseRecord) -> str:
    if "dicom" not in record.item or not has_scans(record.item):
        return ""
    require_extra("scanner", "Its scans are DICOM files")
    from glioseg.pipeline.dicom.headers import study_moment

    return study_moment(record.item["dicom"][0][0])


def _compared(earlier: CaseRecord, later: CaseRecord, masks: Mapping[str, Path]) -> dict[str, Any]:
    key = digest([(r.case, r.content, r.recipe, r.measured) for r in (earlier, later)])
    if later.comparison.get("key") == key:
        return later.comparison
    try:
        found = _matched(earlier, later, masks)
    except InputError as error:
        found = {"warnings": [f"New and gone lesions were not looked for: {error}"]}
    return found | {
        "previous": earlier.case,
        "warnings": _differences(earlier, later) + found["warnings"],
        "key": key if found.get("aligned") else None,  # else the next run may have the scans
    }


def _matched(earlier: CaseRecord, later: CaseRecord, masks: Mapping[str, Path]) -> dict[str, Any]:
    """Return the numbers of the `new` and the `gone` lesions."""
    old, now = (
        number_lesions(read_mask(masks[record.case], parse_scheme(record.label_scheme)))
        for record in (earlier, later)
    )
    before, after = reference_scan(earlier), reference_scan(later)
    if before is None or after is None:
        if old.grid.lattice_map(now.grid) is None:
            raise InputError("the masks lie on different grids, and aligning them needs the scans.")
        new, gone = _unmatched(now, old), _unmatched(old, now)
        return {"aligned": False, "new": new, "gone": gone, "warnings": [_NOT_ALIGNED]}
    motion = _motion(before, after)
    old, before = (Volume(volume.voxels, motion @ volume.affine) for volume in (old, before))
    new, gone = _unmatched(now, old), _unmatched(old, now)
    unseen = _is_unseen(now, new, before) or _is_unseen(old, gone, after)
    return {"aligned": True, "new": new, "gone": gone, "warnings": [_UNSEEN] * unseen}


def _differences(earlier: CaseRecord, later: CaseRecord) -> list[str]:
    """Warn of what changes a mask while the tumour stays the same."""
    before, after = (record.measures["slice_mm"] for record in (earlier, later))
    used = [", ".join(TITLES[name] for name in record.sequences) for record in (earlier, later)]
    causes = {
        f"Its slices are {after:g} mm thick, and the previous visit's {before:g} mm": (
            max(before, after) >= _THICKER * min(before, after)
        ),
        f"It was segmented from {used[1]}, and the previous visit from {used[0]}": (
            all(used) and used[0] != used[1]
        ),
        "Only one of it and the previous visit has an edited mask": (
            {earlier.edited, later.edited} == {True, False}
        ),
    }
    return [
        f"{cause}, which by itself changes volumes." for cause, holds in causes.items() if holds
    ]


def _motion(before: Volume, after: Volume) -> np.ndarray:
    """Return the 4x4 map from a point of the earlier scan to the same anatomy in the later."""
    require_extra("scanner", "the visits must be aligned")
    from glioseg.transforms.scanner.alignment import rigid_motion

    try:
        return rigid_motion(before, after)
    except InputError as error:
        raise InputError(
            f"aligning the visits failed, as {error}. Are both this patient's?"
        ) from None


def _unmatched(lesions: Volume, others: Volume) -> list[int]:
    """Return the numbers of the lesions that come near none of the others."""
    reach_mm = _SLACK_MM + max(*lesions.grid.spacing_mm, *others.grid.spacing_mm) / 2
    reach = (reach_mm / others.grid.spacing_mm).astype(int)
    padded = np.pad(others.voxels > 0, np.transpose([reach, reach]))
    near = ndimage.maximum_filter(padded, 2 * reach + 1)
    inside = lesions.voxels > 0
    points = apply_affine(others.grid.indices_of(lesions.grid), np.argwhere(inside)) + reach
    met = ndimage.map_coordinates(near, points.T, order=0, mode="grid-constant")
    numbers = lesions.voxels[inside]
    return np.setdiff1d(numbers, numbers[met]).tolist()


def _is_unseen(lesions: Volume, numbers: Sequence[int], scan: Volume) -> bool:
    """Tell whether most of one of these lesions lies where a scan has no signal."""
    if not numbers:
        return False
    seen = ndimage.mean(scan.on(lesions.grid, order=0) != 0, lesions.voxels, numbers)
    return bool(min(seen) < 0.5)
