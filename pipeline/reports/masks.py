"""The overview of a folder of masks, as `segment` and `measure` write it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import PassedOver, Problem
from glioseg.pipeline.reports.page import Entry, write_report
from glioseg.pipeline.reports.templates import formatted
from glioseg.pipeline.reports.visits import Visit, VisitPlot
from glioseg.transforms.core.doubt import DOUBTFUL

_DOUBT = (
    "The Dice that a region is expected to lose, going by the model's own probabilities: 0 is "
    "sure, and 1 is no idea. A region is flagged as doubtful from {limits}, and a case's doubt is "
    "the mean of its regions'. It needs no truth, and so can't see a lesion that the model is "
    "sure is absent."
).format(limits=", ".join(f"{limit:g} in {region}" for region, limit in DOUBTFUL.items()))
_DROPPED = (
    "Candidates that the model found but was not sure of, which the clean-up took out of the "
    "mask. The viewer jumps to each."
)


@dataclass(frozen=True)
class MaskSummary:
    """What the overview says of one case. Whatever is not known may be left out.

    Attributes:
        volumes_ml: by region; empty for a mask of one slice.
        details: sentences, such as what was done to the scans.
        pictures: from `pictures.py`, or the files that hold them.
        doubtful: the regions whose doubt raised the flag.
        dropped: the candidates that the clean-up removed, each with its `volume_ml`.
        edited: whether a person has corrected the mask.
        new_lesions: since the patient's visit before.
    """

    case: str
    volumes_ml: Mapping[str, float] = field(default_factory=dict)
    sequences: Sequence[str] = ()
    warnings: Sequence[str] = ()
    details: Sequence[str] = ()
    pictures: Sequence[bytes | Path] = ()
    patient: str | None = None
    visit: str | None = None
    lesions: int | None = None
    doubt: float | None = None
    region_doubt: Mapping[str, float] | None = None
    doubtful: Sequence[str] = ()
    dropped: Sequence[Mapping[str, Any]] = ()
    edited: bool = False
    new_lesions: int | None = None


def write_mask_report(
    folder: Path,
    title: str,
    notes: Sequence[str],
    cases: Sequence[MaskSummary],
    failures: Sequence[Problem],
    passed_over: Sequence[PassedOver] = (),
) -> None:
    """Write a folder's report.html, with the most doubtful cases first where there is doubt.

    Args:
        cases: with each patient's visits in their order.
    """
    terms = {}
    if any(case.doubt is not None for case in cases):
        terms["Doubt"] = _DOUBT
        notes = [*notes, "The most doubtful cases come first."] if cases[1:] else notes
    if any(case.dropped for case in cases):
        terms["Dropped"] = _DROPPED
    ordered = sorted(cases, key=lambda case: (not case.doubtful, -(case.doubt or 0)))
    write_report(
        folder / "report.html",
        title,
        notes,
        [_entry(case, count_dropped="Dropped" in terms) for case in ordered],
        failures,
        passed_over=passed_over,
        terms=terms,
        plots=_plots(cases),
    )


def _entry(case: MaskSummary, count_dropped: bool) -> Entry:
    doubts = case.region_doubt or {}
    figures = {
        **{f"{region} mL": float(ml) for region, ml in case.volumes_ml.items()},
        "Lesions": case.lesions,
        "New lesions": case.new_lesions,
        "Dropped": len(case.dropped) if count_dropped else None,
        "Doubt": case.doubt,
        **{f"{region} doubt": doubt for region, doubt in doubts.items()},
    }
    by_region = {"Mask mL": {r: float(ml) for r, ml in case.volumes_ml.items()}, "Doubt": doubts}
    return Entry(
        case.case,
        {name: value for name, value in figures.items() if value is not None},
        case.sequences,
        case.warnings,
        case.pictures,
        [*_remarks(case), *case.details],
        {"": {name: row for name, row in by_region.items() if row}},
        [f"{region} doubt" for region in case.doubtful],
    )


def _remarks(case: MaskSummary) -> list[str]:
    remarks = ["This mask was edited, and is measured as it stands."] if case.edited else []
    if count := len(case.dropped):
        volume = formatted("mL", float(sum(each["volume_ml"] for each in case.dropped)))
        remarks.append(f"The clean-up dropped {count} candidate{'s' * (count > 1)}: {volume} mL.")
    return remarks


def _plots(cases: Sequence[MaskSummary]) -> list[VisitPlot]:
    patients = defaultdict(list)
    for case in cases:
        if case.patient and case.volumes_ml:
            visit = Visit(case.case, str(case.visit or case.case), case.volumes_ml)
            patients[case.patient].append(visit)
    return [VisitPlot(patient, visits) for patient, visits in patients.items() if visits[1:]]
