"""Everything that can be wrong with a case, found before any computing starts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from glioseg.pipeline.cases.case import Case, Problem
from glioseg.pipeline.files import file_digest
from glioseg.pipeline.progress import log
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import SCHEMES, LabelScheme, read_mask
from glioseg.transforms.core.nifti import read_header
from glioseg.transforms.core.scans import (
    check_volume_count,
    read_scans,
    require_mask_on_a_scan,
    require_overlap,
)
from glioseg.transforms.core.sequences import SEQUENCES


def check_cases(cases: Sequence[Case], voxels: bool = False) -> list[Problem]:
    """Check every header and, on request, every voxel."""

    def problems_of(case: Case) -> list[Problem]:
        if case.dicom:  # a series is checked as it is converted
            return []
        findings = [*_header_findings(case), *_copied_sequences(case)]
        if voxels and not findings:
            findings = list(_voxel_findings(case))
        return [Problem(case.id, finding) for finding in findings]

    problems = [problem for future in prefetch(problems_of, cases) for problem in future.result()]
    return problems + list(_patients_on_both_sides(cases))


def require_scheme(case: Case) -> LabelScheme:
    if case.scheme is None:
        raise InputError(
            "nothing says what its mask's values mean. Declare it with --labels: "
            f"{', '.join(SCHEMES)}, or values as in necrosis=1,oedema=2,enhancing=4."
        )
    return case.scheme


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
            require_scheme(case)
    except InputError as error:
        yield str(error)


def _voxel_findings(case: Case) -> Iterator[str]:
    try:
        require_overlap(read_scans(case.images, case.sequences, SEQUENCES))
    except InputError as error:
        yield str(error)
    try:
        if case.label:
            read_mask(case.label, require_scheme(case))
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
            size = path.stat().st_size
            sample = np.fromfile(path, np.uint8, count=2**16, offset=size // 2).tobytes()
            alike[size, hash(sample)].append((case, path))
    for group in (group for group in alike.values() if len(group) > 1):
        first: dict[str, tuple[Case, Path]] = {}
        for use in group:
            if (original := first.setdefault(file_digest(use[1]), use)) is not use:
                yield original, use


def _patients_on_both_sides(cases: Sequence[Case]) -> Iterator[Problem]:
    by_patient = defaultdict(list)
    for case in cases:
        by_patient[case.patient.casefold()].append(case)
    for visits in by_patient.values():
        for one, other in combinations(visits, 2):
            if any(other.sides.get(split, side) != side for split, side in one.sides.items()):
                finding = f"its patient is on both sides of the split: see {one.id}. Move one."
                yield Problem(other.id, finding)
