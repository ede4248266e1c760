"""Finding the true masks, with their scans where they have some."""

from dataclasses import replace
from pathlib import Path

from glioseg.pipeline.cases.case import Case, CaseList
from glioseg.pipeline.cases.find import NoCasesError, find_cases, usable
from glioseg.pipeline.cases.folders import walk
from glioseg.pipeline.cases.names import scheme_of_layout
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.nifti import is_nifti, stem


def find_masks(root: Path, labels: str | None = None) -> CaseList:
    """Read any dataset, or a folder of masks that are named for their cases and nothing else."""
    try:
        found = find_cases(root, labels, scans=False)
    except NoCasesError:
        paths = [p for p in ([root] if root.is_file() else walk(root)) if is_nifti(p.name)]
        if not paths:
            raise
        found = usable(CaseList([Case(stem(path), label=path) for path in paths]), scans=False)
    given = parse_scheme(labels) if labels else None
    cases = [replace(c, scheme=given or c.scheme or scheme_of_layout(c.id)) for c in found.cases]
    return CaseList(cases, found.problems)
