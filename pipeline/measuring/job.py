"""Which masks `measure` takes, for which cases, and what their values mean."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from glioseg.pipeline.cases.case import Case, CaseList, PassedOver, Problem, some
from glioseg.pipeline.cases.find import NoCasesError
from glioseg.pipeline.cases.masks import find_masks
from glioseg.pipeline.measuring.masks import FoundMask, FoundMasks
from glioseg.pipeline.measuring.records import read_records
from glioseg.pipeline.measuring.schemes import assumed_scheme
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import LabelScheme


@dataclass
class Job:
    """The cases that have a mask, and an account of everything else."""

    cases: dict[str, Case]
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)
    masks: dict[str, FoundMask] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def find_job(root: Path, data: CaseList | None) -> Job:
    """Match masks to the data's cases and to those that `segment` recorded. Others stand alone."""
    scanned = {case.id: case for case in data.cases} if data else {}
    job = Job({name: Case(name) for name in read_records(root)[0]} | scanned)
    scans = {path for case in scanned.values() for path in case.images}
    found = FoundMasks(root, job.cases, scans)
    for name in job.cases:
        try:
            job.masks |= {name: mask} if (mask := found.get(name)) else {}
        except InputError as error:
            job.problems.append(Problem(name, str(error)))
    if found.unmatched:
        _add_others(job, root, set(found.unmatched))
    if not job.masks and not job.problems:
        raise InputError(f"{root} holds no masks. Name each for its case, as in case1.nii.gz.")
    if data:
        job.problems += data.problems
        job.passed_over = list(dict.fromkeys([*data.passed_over, *job.passed_over]))
        failed = {problem.case for problem in job.problems}
        if names := [name for name in scanned if name not in job.masks and name not in failed]:
            job.notes.append(f"Not measured, for want of a mask: {some(names)}.")
        if names := [name for name in job.masks if name not in scanned]:
            job.notes.append(f"The data has no scans for: {some(names)}.")
    return job


def _add_others(job: Job, root: Path, files: set[Path]) -> None:
    """Make cases of the images that belong to none yet, or say why they give none."""
    found = CaseList([])
    with suppress(NoCasesError):
        found = find_masks(root)
    for case in found.cases:
        if case.label in files and case.id not in job.masks:
            job.masks[case.id] = FoundMask(case.label)
            job.cases.setdefault(case.id, case)
    job.problems += [problem for problem in found.problems if problem.case not in job.cases]
    used = {mask.path for mask in job.masks.values()}
    used |= {path for case in job.cases.values() for path in case.images}
    reasons = dict(found.passed_over)
    job.passed_over += [
        PassedOver(path, reasons.get(path, "It is no case's tumour mask."))
        for path in map(str, sorted(files - used))
    ]


def job_schemes(job: Job, given: LabelScheme | None) -> Iterator[tuple[str, LabelScheme]]:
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
