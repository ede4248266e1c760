"""Where a case's label scheme comes from."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case, CaseList
from glioseg.pipeline.cases.published import scheme_of_layout
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import (
    DEFAULT_SCHEME,
    SCHEMES,
    LabelScheme,
    scheme_from_legend,
    tissue_named,
)
from glioseg.transforms.core.mask_files import slicer_segments


def with_schemes(
    found: CaseList, description: Mapping[str, Any], declared: LabelScheme | None
) -> CaseList:
    """Give each case the scheme of its dataset.json, its id or its Slicer segments, if it has none.

    Args:
        declared: the user's scheme, with which unclear labels in dataset.json don't matter.
    """
    described = None
    if found.cases and isinstance(description.get("labels"), Mapping):
        with suppress(InputError) if declared else nullcontext():
            described = scheme_from_legend(description["labels"])
    cases = [replace(c, scheme=c.scheme or described or _implied(c)) for c in found.cases]
    return replace(found, cases=cases)


def _implied(case: Case) -> LabelScheme | None:
    by_id = scheme_of_layout(case.id) or scheme_of_layout(case.patient)
    return by_id or _scheme_of_segments(case.label)


def _scheme_of_segments(label: Path | None) -> LabelScheme | None:
    """Segments that are named for tissues are read by name, so any scheme that has them serves."""
    segments = slicer_segments(label) if label and label.is_file() else []
    tissues = {tissue_named(segment.name) for segment in segments}
    if not tissues or None in tissues:
        return None
    if tissues == {"tumour"}:
        return SCHEMES["binary"]
    return SCHEMES["brats2024"] if "cavity" in tissues else DEFAULT_SCHEME


def with_declared_scheme(cases: Sequence[Case], scheme: LabelScheme | None) -> list[Case]:
    """Apply `--labels`: to every case, or among several data sets to those that lack a scheme."""
    lacking = {case.dataset for case in cases if case.label and not case.scheme}
    return [
        replace(case, scheme=scheme)
        if scheme and (not lacking or case.dataset in lacking)
        else case
        for case in cases
    ]
