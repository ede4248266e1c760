"""An evaluation's result, and the folder that holds it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from glioseg.pipeline.bundle.folders import require_outside_bundles
from glioseg.pipeline.cases.case import Case, Problem
from glioseg.pipeline.files import locked, read_json, write_csv, write_record
from glioseg.pipeline.reports.page import Entry, write_report
from glioseg.pipeline.scoring.scores import FIGURES
from glioseg.pipeline.scoring.summary import headline
from glioseg.pipeline.versions import versions
from glioseg.transforms.core.errors import InputError

_FILES = ("scores.csv", "summary.csv", "compared_scores.csv", "difference.csv", "report.html")
_Inputs = Mapping[str, list[str]]


@dataclass(frozen=True)
class Evaluation:
    """The result of `glioseg.evaluate`.

    Attributes:
        scores: a row for each case and region.
        summary: a row for each region and figure: mean, median, and the mean's 95% interval.
        problems: cases that counted as misses, or whose truth could not be read.
        notes: the label schemes used, and which patients the model had seen.
        compared_scores: like `scores`, for the second predictions.
        difference: like `summary`, for the second predictions minus the first.
    """

    scores: pd.DataFrame
    summary: pd.DataFrame
    problems: list[Problem]
    notes: list[str]
    compared_scores: pd.DataFrame | None = None
    difference: pd.DataFrame | None = None

    @property
    def tables(self) -> dict[str, list[list[str]]]:
        tables = {
            f"Mean of {self.scores['case'].nunique()} cases (95% interval)": headline(self.summary)
        }
        if self.difference is not None:
            tables["Second predictions minus first, paired"] = headline(self.difference)
        return tables

    def __str__(self) -> str:
        tables = (
            f"{title}\n{pd.DataFrame(rows[1:], columns=rows[0]).to_string(index=False)}"
            for title, rows in self.tables.items()
        )
        return "\n".join([*self.notes, *tables])


@contextmanager
def claimed(folder: Path | None, inputs: _Inputs) -> Iterator[None]:
    """Hold a folder that is free, or that has an earlier evaluation of the same files."""
    if folder is None:
        yield
        return
    require_outside_bundles(folder)
    with locked(folder):
        if (folder / "run.json").exists():
            earlier = read_json(folder / "run.json").get("inputs", {})
            same = earlier.get("predictions", [])[:1] == inputs["predictions"][:1]
            taken = not (same and set(earlier["truth"]) <= set(inputs["truth"]))
        else:
            taken = any((folder / name).exists() for name in _FILES)
        if taken:
            raise InputError(f"{folder} holds the results of another run. Choose another folder.")
        yield


def write_evaluation(
    folder: Path,
    evaluation: Evaluation,
    inputs: _Inputs,
    cases: Sequence[Case],
    pictures: Mapping[str, bytes] | None,
) -> None:
    run = {
        "kind": "evaluation",
        "versions": versions(),
        "notes": evaluation.notes,
        "failures": [problem._asdict() for problem in evaluation.problems],
        "inputs": inputs,
    }
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
    write_record(folder / "run.json", run)
    for name in ("scores", "summary", "compared_scores", "difference"):
        if (table := getattr(evaluation, name)) is not None:
            columns = ["case", "region", *FIGURES] if "case" in table else table.columns
            write_csv(folder / f"{name}.csv", table.round(8).to_dict("records"), columns)
    if pictures is not None:
        notes = [*evaluation.notes, "The cases with the lowest mean Dice come first."]
        entries = _entries(evaluation, cases, pictures)
        path = folder / "report.html"
        write_report(path, "Evaluation", notes, entries, evaluation.problems, evaluation.tables)


def _entries(
    evaluation: Evaluation, cases: Sequence[Case], pictures: Mapping[str, bytes]
) -> list[Entry]:
    sequences = {case.id: case.sequences for case in cases}
    findings = dict(evaluation.problems)
    entries = []
    for case, table in evaluation.scores.groupby("case"):
        case, rows = str(case), table.to_dict("records")
        figures = {"Mean Dice": float(table["dice"].mean())}
        figures |= {f"{row['region']} Dice": row["dice"] for row in rows}
        figures |= {f"{row['region']} HD95 mm": row["hd95_mm"] for row in rows}
        details = [
            f"{row['region']}: {row['predicted_ml']:.1f} mL predicted, "
            f"{row['true_ml']:.1f} mL true; "
            f"lesions: {row['lesions_found']} found, {row['lesions_missed']} missed, "
            f"{row['lesions_false']} false"
            for row in rows
        ]
        warnings = [findings[case]] if case in findings else []
        shown = [pictures[case]] if case in pictures else []
        entries.append(Entry(case, figures, sequences[case], warnings, shown, details))
    return sorted(entries, key=lambda entry: entry.figures["Mean Dice"])
