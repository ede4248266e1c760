"""Measuring any tool's folder of masks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case, CaseList, PassedOver, Problem, refuse, some
from glioseg.pipeline.cases.find import find_cases, find_masks
from glioseg.pipeline.files import absolute_path, claimed
from glioseg.pipeline.measuring.case import measure_case
from glioseg.pipeline.measuring.followup import with_follow_up
from glioseg.pipeline.measuring.masks import FoundMask, FoundMasks
from glioseg.pipeline.measuring.records import CaseRecord, read_records, scans_item
from glioseg.pipeline.measuring.results import RESULTS, case_summary, write_results
from glioseg.pipeline.measuring.schemes import assumed_scheme
from glioseg.pipeline.measuring.tables import Tables
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.reports.masks import write_mask_report
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import LabelScheme, parse_scheme

_Path = str | PathLike[str]


def measure(
    masks: _Path,
    data: _Path | None = None,
    output_dir: _Path | None = None,
    *,
    labels: str | None = None,
    series: str | None = None,
) -> Tables:
    """Measure tumours, their lesions, and their change between visits.

    Args:
        masks: a folder of masks named for their cases, from any tool or corrected; or one mask.
        data: the cases' scans, for the brain's volume, the side, and aligning visits. A folder
            that `segment` wrote knows where its scans are.
        output_dir: where the tables and the report go; without it, nothing is written.
        labels: the masks' label scheme, where it is not recorded with them.
        series: DICOM series by number, as in `flair=5,t1=none`.

    Returns:
        The three tables. A case that could not be measured is named in their `problems`.

    Example:
        >>> tables = glioseg.measure("masks", "scans")  # doctest: +SKIP
        >>> tables.lesions.query("et_perpendicular_mm >= 10")  # doctest: +SKIP
    """
    root = absolute_path(masks)
    job = _find(root, find_cases(absolute_path(data), series=series) if data else None)
    schemes = dict(_schemes(job, parse_scheme(labels) if labels else None))
    folder = absolute_path(output_dir) if output_dir else None
    run = {"kind": "measurement", "masks": str(root), "data": data and str(absolute_path(data))}
    claim = folder and claimed(folder, "run.json", RESULTS, lambda old: _conflict(old, run))
    with claim or nullcontext():
        records = list(_measured(job, schemes))
        if not records:
            refuse(job.problems)
        records = with_follow_up(records, {case: mask.path for case, mask in job.masks.items()})
        tables = Tables.of(records, job.problems, job.notes)
        if folder:
            write_results(folder, records, tables, job.passed_over, run)
            cases = [case_summary(record) for record in records]
            write_mask_report(
                folder, "Measurements", tables.notes, cases, job.problems, job.passed_over
            )
    for line in filter(None, [CaseList([], [], job.passed_over).summary(), *tables.notes]):
        log.info("%s", line)
    return tables


@dataclass
class _Job:
    """The cases that have a mask, and an account of everything else."""

    cases: dict[str, Case]
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)
    masks: dict[str, FoundMask] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _conflict(earlier: Mapping[str, Any], run: Mapping[str, Any]) -> str | None:
    if earlier.get("kind") == "segmentation":
        return "the tables of `glioseg segment`, which updates them when it is run again"
    return None if earlier.get("masks") == run["masks"] else "the results of another run"


def _find(root: Path, data: CaseList | None) -> _Job:
    """Match masks to the data's cases and to those that `segment` recorded. Others stand alone."""
    scanned = {case.id: case for case in data.cases} if data else {}
    recorded = read_records(root)[0]
    job = _Job({name: Case(name) for name in recorded} | scanned)
    found = FoundMasks(root, job.cases)
    for name in job.cases:
        try:
            job.masks |= {name: mask} if (mask := found.get(name)) else {}
        except InputError as error:
            job.problems.append(Problem(name, str(error)))
    others = set(found.unmatched) - {path for case in scanned.values() for path in case.images}
    if others or not job.cases:
        alone = find_masks(root)
        for case in alone.cases:
            if case.label in others and case.id not in job.masks:
                job.masks[case.id] = FoundMask(case.label, recorded.get(case.id))
                job.cases.setdefault(case.id, case)
        job.problems += [problem for problem in alone.problems if problem.case not in job.cases]
    others -= {mask.path for mask in job.masks.values()}
    job.passed_over += [PassedOver(str(p), "It is no case's tumour mask.") for p in sorted(others)]
    if not job.masks and not job.problems:
        raise InputError(f"{root} holds no masks. Name each for its case, as in case1.nii.gz.")
    if data:
        job.problems += data.problems
        job.passed_over += data.passed_over
        failed = {problem.case for problem in job.problems}
        if names := [name for name in scanned if name not in job.masks and name not in failed]:
            job.notes.append(f"Not measured, for want of a mask: {some(names)}.")
        if names := [name for name in job.masks if name not in scanned]:
            job.notes.append(f"The data has no scans for: {some(names)}.")
    return job


def _schemes(job: _Job, given: LabelScheme | None) -> Iterator[tuple[str, LabelScheme]]:
    """Yield each case's scheme, and note any that had to be assumed."""
    unsaid = defaultdict(list)
    for name, mask in job.masks.items():
        case = job.cases[name]
        declared = case.scheme if case.images and mask.path == case.label else None
        if scheme := (mask.is_as_written and mask.scheme) or given or mask.scheme or declared:
            yield name, scheme
        else:
            unsaid[case.scheme].append(name)
    for expected, names in unsaid.items():
        scheme = assumed_scheme((job.masks[name].path for name in names), expected)
        legend = ", ".join(f"{value} {tissue}" for value, tissue in scheme.values.items())
        job.notes.append(
            f"The labels of {some(names, 2)} are taken to be {scheme} ({legend}), which "
            "their values fit. If they are not, declare them with --labels."
        )
        yield from ((name, scheme) for name in names)


def _measured(job: _Job, schemes: Mapping[str, LabelScheme]) -> Iterator[CaseRecord]:
    def work(name: str) -> CaseRecord:
        case, mask, scheme = job.cases[name], job.masks[name], str(schemes[name])
        item = mask.record.item if mask.record and not case.images else scans_item(case.item())
        record = mask.record or CaseRecord(name, item, scheme)
        if scheme != record.label_scheme:
            record = replace(record, label_scheme=scheme, measured="")
        return measure_case(replace(record, case=name, item=item), mask)

    names = sorted(job.masks)
    futures = progress(prefetch(work, names), len(names), "Measuring", unit="case")
    for name, future in zip(names, futures, strict=True):
        try:
            yield future.result()
        except InputError as error:
            job.problems.append(Problem(name, str(error)))
