"""The overview of an evaluation, of one model or of two."""

from collections.abc import Mapping, Sequence
from operator import sub
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from glioseg.pipeline.cases.case import PassedOver, Problem
from glioseg.pipeline.reports.page import Entry, write_report
from glioseg.pipeline.reports.view import Figures

RegionScores = Mapping[str, Mapping[str, float]]  # by region, then by the column of scores.csv

_TITLES = {
    "dice": "Dice",
    "lesion_dice": "Lesion Dice",
    "hd95_mm": "HD95 mm",
    "lesion_hd95_mm": "Lesion HD95 mm",
}
_COUNTS = {"lesions_missed": "Missed lesions", "lesions_false": "False lesions"}
_VOLUMES = {"predicted_ml": "Mask mL", "true_ml": "Truth mL"}
_TERMS = {
    "Dice": "The overlap of mask and truth, from 0 for none to 1 for the same voxels.",
    "HD95": "The distance within which 95% of either outline lies from the other.",
    "Lesion scores": "These weigh every lesion alike, whatever its size, and count a missed or "
    "a false one as a failure. Counts with no region are the whole tumour's.",
}


class ScoredCase(NamedTuple):
    """One case, with the scores of each model in turn."""

    case: str
    scores: Sequence[RegionScores]
    sequences: Sequence[str]
    warnings: Sequence[str]
    picture: bytes | None


def by_region(scores: RegionScores, titles: Mapping[str, str] = _TITLES) -> Figures:
    """Return a case's main scores by their titles, and then by region."""
    return {
        title: {region: row[name] for region, row in scores.items()}
        for name, title in titles.items()
    }


def write_score_report(
    folder: Path,
    names: Sequence[str],
    notes: Sequence[str],
    cases: Sequence[ScoredCase],
    failures: Sequence[Problem],
    tables: Mapping[str, Sequence[Sequence[str]]],
    passed_over: Sequence[PassedOver] = (),
    is_slice: bool = False,
) -> None:
    """Write a folder's report.html, with the worst case first, or the one that differs most.

    Args:
        names: of one set of predictions, or of two.
        tables: the means, as rows of text by caption.
        is_slice: whether the masks are one slice thick, and so have no volumes.
    """
    titles = _TITLES | _COUNTS | ({} if is_slice else _VOLUMES)
    if names[1:]:
        title, order = f"Comparison of {names[0]} and {names[1]}", "differ most in mean Dice"
        cases = sorted(cases, key=lambda case: -abs(sub(*map(_mean_dice, case.scores))))
        terms = {"Difference": f"The score of {names[1]} minus that of {names[0]}.", **_TERMS}
    else:
        title, order, terms = "Evaluation", "have the lowest mean Dice", _TERMS
        cases = sorted(cases, key=lambda case: _mean_dice(case.scores[0]))
    write_report(
        folder / "report.html",
        title,
        [*notes, f"The cases that {order} come first."] if cases[1:] else notes,
        [_entry(case, names, titles) for case in cases],
        failures,
        tables,
        passed_over=passed_over,
        terms=terms,
    )


def _entry(case: ScoredCase, names: Sequence[str], titles: Mapping[str, str]) -> Entry:
    if names[1:]:
        captions, figures = names, _differences(names, *case.scores)
    else:
        counts = {title: int(case.scores[0]["WT"][name]) for name, title in _COUNTS.items()}
        captions, figures = [""], _figures(case.scores[0]) | counts
    return Entry(
        case.case,
        figures,
        case.sequences,
        case.warnings,
        [case.picture] if case.picture else [],
        tables={n: by_region(s, titles) for n, s in zip(captions, case.scores, strict=True)},
    )


def _figures(scores: RegionScores) -> dict[str, float]:
    columns = {
        f"{region} {title}": float(value)
        for title, row in by_region(scores).items()
        for region, value in row.items()
    }
    return {"Mean Dice": _mean_dice(scores), **columns} if len(scores) > 1 else columns


def _mean_dice(scores: RegionScores) -> float:
    return fmean(row["dice"] for row in scores.values())


def _differences(names: Sequence[str], *scores: RegionScores) -> dict[str, float]:
    first, second = map(_figures, scores)
    shared = (name for name in first if name in second and "Lesion HD95" not in name)
    return {
        **{f"{name}: mean Dice": _mean_dice(own) for name, own in zip(names, scores, strict=True)},
        **{f"{name} difference": second[name] - first[name] for name in shared},
    }
