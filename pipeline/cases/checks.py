"""Everything that can be wrong with a case, found before any computing starts."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glioseg.pipeline.cases.case import Case, Problem
from glioseg.pipeline.cases.patients import patient_key
from glioseg.pipeline.files import file_digest
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.formats import voxel_file
from glioseg.transforms.core.loading import load_scans
from glioseg.transforms.core.mask_files import read_mask
from glioseg.transforms.core.nifti import read_header
from glioseg.transforms.core.scans import check_volume_count, require_mask_on_a_scan
from glioseg.transforms.core.sequences import SEQUENCES
from glioseg.transforms.scanner import PrepareScans, mask_warnings

_WORKERS = 2  # extracting a brain takes a gigabyte


class Review(NamedTuple):
    """What stops cases, what puts them in doubt, and what would be done to them."""

    problems: list[Problem]
    warnings: list[Problem]
    notes: list[Problem]


def check_cases(cases: Sequence[Case]) -> list[Problem]:
    """Return what stops cases, as far as their files' headers and digests tell."""
    findings = zip(cases, prefetch(_file_findings, cases), strict=True)
    problems = [Problem(case.id, text) for case, future in findings for text in future.result()]
    return problems + list(_patients_on_both_sides(cases))


def review_cases(
    cases: Sequence[Case], skull: str = "auto", overrule: Collection[str] = ()
) -> Review:
    """Return all that segmenting would say of the cases' scans, and any fault of their masks.

    Args:
        skull, overrule: as for `PrepareScans`.
    """
    review = Review(check_cases(cases), [], [])
    stopped = {problem.case for problem in review.problems}
    readable = [case for case in cases if case.id not in stopped]
    work = partial(_reviewed, prepare=PrepareScans(skull, overrule=overrule))
    futures = progress(prefetch(work, readable, _WORKERS), len(readable), "Checking", unit="case")
    for case, future in zip(readable, futures, strict=True):
        for findings, texts in zip(review, future.result(), strict=True):
            findings += [Problem(case.id, text) for text in texts]
    return review


def _file_findings(case: Case) -> list[str]:
    # A DICOM series is checked as it is read.
    return [] if case.dicom else [*_header_findings(case), *_copied_sequences(case)]


def _reviewed(case: Case, prepare: PrepareScans) -> tuple[list[str], list[str], list[str]]:
    """Return one case's problems, warnings and notes."""
    problems, warnings, notes = [], [], []
    item, scans = case.item(), None
    try:
        if case.dicom:
            from glioseg.pipeline.dicom.convert import with_converted_series

            item = with_converted_series(item)
        if case.images:
            scans = load_scans(item, SEQUENCES, allow_missing=True, prepare=prepare)
            warnings, notes = scans.warnings, scans.notes
    except InputError as error:
        problems.append(str(error))
    try:
        truth = case.label and read_mask(case.label, case.require_scheme())
        if truth and scans and 1 not in truth.grid.shape:
            warnings = warnings + mask_warnings(scans, truth)
    except InputError as error:
        problems.append(str(error))
    return problems, warnings, notes


def _header_findings(case: Case) -> Iterator[str]:
    readable = True
    for path in case.files:
        try:
            stacked = path != case.label and len(case.images) == 1
            check_volume_count(path, read_header(path), len(case.sequences) if stacked else 1)
        except InputError as error:
            readable = False
            yield str(error)
    try:
        if case.label and readable:
            require_mask_on_a_scan(case.label, read_header(case.label).grid, case.images)
        if case.label:
            case.require_scheme()
    except InputError as error:
        yield str(error)


def with_copies_as_one_patient(cases: Sequence[Case]) -> list[Case]:
    """Give cases that share a scan one patient, so that no split can part them."""
    patients = {case.id: case.patient for case in cases}
    for (original, _), (copy, _) in _copies(cases):
        kept, merged = patients[original.id], patients[copy.id]
        if kept != merged:
            log.warning("%s has a scan of %s: they count as one patient.", copy.id, original.id)
            patients = {key: kept if name == merged else name for key, name in patients.items()}
    return [replace(case, declared_patient=patients[case.id]) for case in cases]


def copied_cases(cases: Sequence[Case]) -> list[Problem]:
    """Name each case that repeats a scan of an earlier one."""
    pairs = {(copy.id, first.id) for (first, _), (copy, _) in _copies(cases) if copy is not first}
    return [
        Problem(copy, f"it repeats a scan of {first}. Keep one.") for copy, first in sorted(pairs)
    ]


def _copied_sequences(case: Case) -> Iterator[str]:
    for (_, original), (_, copy) in _copies([case]):
        yield f"{copy.name} is the same scan as {original.name}. Remove or replace one."


def _copies(cases: Sequence[Case]) -> Iterator[tuple[tuple[Case, Path], tuple[Case, Path]]]:
    """Pair each repeated file with its first use. Only files with a like middle are read whole."""
    alike = defaultdict(list)
    for case in cases:
        for path in case.images:
            size = voxel_file(path).stat().st_size
            sample = np.fromfile(
                voxel_file(path), np.uint8, count=2**16, offset=size // 2
            ).tobytes()
            alike[size, hash(sample)].append((case, path))
    for group in (group for group in alike.values() if len(group) > 1):
        first: dict[str, tuple[Case, Path]] = {}
        for use in group:
            if (original := first.setdefault(file_digest(voxel_file(use[1])), use)) is not use:
                yield original, use


def _patients_on_both_sides(cases: Sequence[Case]) -> Iterator[Problem]:
    by_patient = defaultdict(list)
    for case in cases:
        by_patient[patient_key(case.patient)].append(case)
    for visits in by_patient.values():
        for one, other in combinations(visits, 2):
            if any(other.sides.get(split, side) != side for split, side in one.sides.items()):
                finding = f"its patient is on both sides of the split: see {one.id}. Move one."
                yield Problem(other.id, finding)
