"""An evaluation's result, and the folder that holds it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from glioseg.pipeline.cases.case import Case, PassedOver, Problem
from glioseg.pipeline.files import csv_bytes, file_digest, read_json, write_bytes, write_record
from glioseg.pipeline.measuring.annotations import keep_copy
from glioseg.pipeline.reports.brains import brain_scans
from glioseg.pipeline.reports.pictures import case_picture
from glioseg.pipeline.reports.scores import ScoredCase, by_region, write_score_report
from glioseg.pipeline.reports.view import CaseView, Mark, ShownMask
from glioseg.pipeline.reports.viewer import viewer_page, viewer_path
from glioseg.pipeline.scoring.scores import FIGURES, Scores
from glioseg.pipeline.scoring.summary import headline
from glioseg.pipeline.versions import versions
from glioseg.transforms.core.geometry import Volume

RESULTS = ("scores.csv", "summary.csv", "compared_scores.csv", "difference.csv", "report.html")


@dataclass(frozen=True)
class Evaluation:
    """The result of `glioseg.evaluate`.

    Attributes:
        scores: a row for each case and region.
        summary: a row for each region and figure: mean, median, and the mean's 95% interval.
        problems: cases that counted as misses, or whose truth could not be read.
        notes: the label schemes used, and which patients the model had seen.
        compared_scores: like `scores`, for the second predictions.
        compared_summary: like `summary`, for the second predictions.
        difference: like `summary`, for the second predictions minus the first.
        names: what the report calls each set of predictions.
        passed_over: the image files that were not used, each with the reason.
        is_slice: whether the masks are one slice thick, and were scored on that slice alone.
    """

    scores: pd.DataFrame
    summary: pd.DataFrame
    problems: list[Problem]
    notes: list[str]
    compared_scores: pd.DataFrame | None = None
    difference: pd.DataFrame | None = None
    names: tuple[str, ...] = ("first", "second")
    passed_over: list[PassedOver] = field(default_factory=list)
    compared_summary: pd.DataFrame | None = None
    is_slice: bool = False

    @property
    def tables(self) -> dict[str, list[list[str]]]:
        """Return the main means as rows of text, by caption."""
        count = self.scores["case"].nunique()
        mean = f"Mean of {count} case{'s' * (count != 1)} (95% interval)"
        if self.compared_scores is None or self.difference is None:
            return {mean: headline(self.summary)}
        first, second = self.names
        means = {first: self.summary, second: self.compared_summary}
        return {
            f"{name}: {mean.lower()}": headline(summary)
            for name, summary in means.items()
            if summary is not None
        } | {f"{second} minus {first}, paired": headline(self.difference)}

    def __str__(self) -> str:
        tables = (
            f"{title}\n{pd.DataFrame(rows[1:], columns=rows[0]).to_string(index=False)}"
            for title, rows in self.tables.items()
        )
        return "\n".join([*self.notes, *tables])


class Scored(NamedTuple):
    """One prediction for one case, with its scores by region and its lesions' fates.

    `finding` says why the prediction counts as a miss, if it does.
    """

    title: str
    pred: Volume
    scores: Mapping[str, Scores]
    marks: Sequence[Mark]
    finding: str | None = None


def draw_case(
    folder: Path, case: Case, truth: Volume, scored: Sequence[Scored], regions: Sequence[str]
) -> bytes:
    """Write a case's viewer, and return its picture for `write_evaluation`."""
    scans, notes = brain_scans(case)
    masks = [ShownMask(s.title, s.pred, s.marks, by_region(s.scores)) for s in scored]
    warnings = [f"{each.title}: {each.finding}" for each in scored if each.finding]
    view = CaseView(case.id, scans, masks, truth, regions, warnings, notes)
    write_bytes(viewer_path(folder, case.id), viewer_page(view))
    return case_picture(view)


def write_evaluation(
    folder: Path,
    evaluation: Evaluation,
    inputs: Mapping[str, list[str]],
    cases: Sequence[Case],
    pictures: Mapping[str, bytes] | None,
) -> None:
    """Write the tables, run.json and, given each case's picture, the report."""
    run: dict[str, Any] = {
        "kind": "evaluation",
        "versions": versions(),
        "notes": evaluation.notes,
        "failures": [problem._asdict() for problem in evaluation.problems],
        "passed_over": [file._asdict() for file in evaluation.passed_over],
        "inputs": inputs,
    }
    tables = dict(_tables(evaluation))
    run["tables"] = {name: hashlib.sha256(content).hexdigest() for name, content in tables.items()}
    _clear(folder)
    write_record(folder / "run.json", run)
    for name, content in tables.items():
        write_bytes(folder / name, content)
    for case in cases:
        if case.id not in (pictures or {}):  # an earlier run's viewer would be out of date
            viewer_path(folder, case.id).unlink(missing_ok=True)
    if pictures is not None:
        _write_report(folder, evaluation, cases, pictures)


def _tables(evaluation: Evaluation) -> Iterator[tuple[str, bytes]]:
    for name in ("scores", "summary", "compared_scores", "difference"):
        if (table := getattr(evaluation, name)) is not None:
            columns = ["case", "region", *FIGURES] if "case" in table else table.columns
            yield f"{name}.csv", csv_bytes(table.round(8).to_dict("records"), columns)


def _clear(folder: Path) -> None:
    """Remove an earlier evaluation's results, but keep a copy of any table that was changed."""
    record = folder / "run.json"
    as_written = read_json(record).get("tables", {}) if record.exists() else {}
    for path in (folder / name for name in RESULTS if (folder / name).exists()):
        if path.suffix == ".csv" and file_digest(path) != as_written.get(path.name):
            keep_copy(path)
        path.unlink()


def _write_report(
    folder: Path, evaluation: Evaluation, cases: Sequence[Case], pictures: Mapping[str, bytes]
) -> None:
    tables = [each for each in (evaluation.scores, evaluation.compared_scores) if each is not None]
    scores = [_by_case(table) for table in tables]
    findings = defaultdict(list)
    for case_id, finding in evaluation.problems:
        findings[case_id].append(finding)
    names = evaluation.names[: len(tables)]
    scored = [
        ScoredCase(
            case.id,
            [each[case.id] for each in scores],
            case.sequences,
            findings[case.id],
            pictures.get(case.id),
        )
        for case in cases
        if all(case.id in each for each in scores)
    ]
    write_score_report(
        folder,
        names,
        evaluation.notes,
        scored,
        evaluation.problems,
        evaluation.tables,
        evaluation.passed_over,
        evaluation.is_slice,
    )


def _by_case(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    scores: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in table.to_dict("records"):
        scores[row["case"]][row["region"]] = row
    return scores
