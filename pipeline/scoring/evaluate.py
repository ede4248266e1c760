"""Scoring folders of predictions against the truth."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from glioseg.pipeline.cases.case import Case, CaseList, PassedOver, Problem, refuse, some
from glioseg.pipeline.cases.masks import find_masks
from glioseg.pipeline.files import absolute_path, claimed
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.reports.viewer import viewer_path
from glioseg.pipeline.scoring.assumptions import check_assumed_scheme
from glioseg.pipeline.scoring.case import CaseScorer
from glioseg.pipeline.scoring.notes import prediction_notes
from glioseg.pipeline.scoring.outputs import RESULTS, Evaluation, write_evaluation
from glioseg.pipeline.scoring.predictions import ASSUMED, Predictions
from glioseg.pipeline.scoring.rules import parse_rules, rules_note
from glioseg.pipeline.scoring.summary import differences, summarise
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import SchemeError

_Path = str | PathLike[str]


def evaluate(
    predictions: _Path,
    truth: _Path,
    output_dir: _Path | None = None,
    *,
    compare: _Path | None = None,
    labels: str | None = None,
    prediction_labels: str | None = None,
    lesion_rules: str | None = None,
    match_voxels: bool = False,
    report: bool = True,
) -> Evaluation:
    """Score any tool's masks as BraTS does. Failed cases are named in the result's `problems`.

    Args:
        predictions: a folder of masks named for their cases, or one mask.
        truth: a data set in any layout, a folder of masks, or one mask.
        output_dir: where the tables and the report go; without it, nothing is written.
        compare: a second folder of predictions, for its paired difference from the first.
        labels: the truth's label scheme, where its layout implies none.
        prediction_labels: the predictions' scheme, if it is not the truth's.
        lesion_rules: glioma2023 (the default), glioma2024, metastases, meningioma or paediatric.
        match_voxels: compare masks of one shape voxel for voxel where their headers disagree.
        report: whether to write report.html and each case's viewer.
    """
    roots = [absolute_path(root) for root in (predictions, compare) if root]
    folder = absolute_path(output_dir) if output_dir else None
    found = find_masks(absolute_path(truth), labels)
    return score_folders(
        roots, found, folder, prediction_labels, report, lesion_rules, match_voxels
    )


def score_folders(
    roots: Sequence[Path],
    truth: CaseList,
    folder: Path | None,
    labels: str | None = None,
    report: bool = True,
    lesion_rules: str | None = None,
    match_voxels: bool = False,
    provenance_notes: Sequence[str] = (),
) -> Evaluation:
    """Score one or two folders of masks against cases that have been found, as `evaluate` does.

    Args:
        provenance_notes: say which patients the model has seen, where no run.json does.
    """
    cases, rules = _scorable(truth), parse_rules(lesion_rules)
    sets = [Predictions(*named, cases, labels) for named in zip(roots, _names(roots), strict=True)]
    inputs = {"predictions": [str(root) for root in roots], "truth": [str(c.label) for c in cases]}
    claim = folder and claimed(folder, "run.json", RESULTS, lambda old: _conflict(old, inputs))
    with claim or nullcontext():
        try:
            scorer = CaseScorer(sets, rules, match_voxels, folder if report else None)
            scored = _score_all(scorer, cases)
        except SchemeError:  # the viewers that were written show the wrong tissues
            for path in [viewer_path(folder, case.id) for case in cases] if folder else ():
                path.unlink(missing_ok=True)
            raise
        notes = [rules_note(rules, (case.id for case in cases))]
        notes += [note for each in sets for note in prediction_notes(each, cases, provenance_notes)]
        evaluation = _evaluation(scored, sets, truth, list(dict.fromkeys(notes)))
        if folder:
            write_evaluation(folder, evaluation, inputs, cases, scored.pictures if report else None)
    for text in filter(None, [truth.summary(), evaluation]):
        log.info("%s", text)
    return evaluation


def _scorable(truth: CaseList) -> list[Case]:
    cases = [case for case in truth.cases if case.label]
    if not cases:
        refuse(truth.problems)
        raise InputError(f"None of the true cases, such as {truth.cases[0].id}, has a mask.")
    for case in cases:
        try:
            case.require_scheme()
        except InputError as error:
            raise InputError(f"{case.id}: {error}") from None
    return cases


def _names(roots: Sequence[Path]) -> list[str]:
    """Name each set by its folder, with as many parents as tell the sets apart."""
    for depth in range(1, max(len(root.parts) for root in roots)):
        if len(set(names := ["/".join(root.parts[-depth:]) for root in roots])) == len(roots):
            return names
    return ["first", "second"][: len(roots)]


def _conflict(earlier: Mapping[str, Any], inputs: Mapping[str, list[str]]) -> str | None:
    """Let only an evaluation of the same predictions, on the same cases or more, replace one."""
    old = earlier.get("inputs", {})
    same = old.get("predictions", [])[:1] == inputs["predictions"][:1]
    return (
        None if same and set(old["truth"]) <= set(inputs["truth"]) else "the results of another run"
    )


@dataclass
class _Scored:
    """Every case's results: a table for each set of predictions."""

    tables: list[pd.DataFrame] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def _score_all(scorer: CaseScorer, cases: Sequence[Case]) -> _Scored:
    result = _Scored()
    rows: list[list[dict[str, Any]]] = [[] for _ in scorer.sets]
    futures = progress(prefetch(scorer, cases), len(cases), "Scoring", unit="case")
    for case, future in zip(cases, futures, strict=True):
        try:
            scored, picture = future.result()
        except SchemeError as error:  # a wrong scheme makes every other case's score suspect too
            raise SchemeError(f"{case.id}: {error}") from None
        except InputError as error:
            result.problems.append(Problem(case.id, f"{error} It is not scored."))
            continue
        result.pictures |= {case.id: picture} if picture else {}
        for own, each in zip(rows, scored, strict=True):
            own += [{"case": case.id, "region": key, **row} for key, row in each.scores.items()]
            if each.finding:
                result.problems.append(Problem(case.id, f"{each.finding} It counts as a miss."))
    if not rows[0]:
        refuse(result.problems)
    result.tables = [pd.DataFrame(own) for own in rows]
    failed = {problem.case for problem in result.problems}
    for predictions, table in zip(scorer.sets, result.tables, strict=True):
        assumed = [c for c in cases if c.id not in failed and predictions.scheme(c)[1] == ASSUMED]
        if assumed:
            own_rows = table[table["case"].isin([case.id for case in assumed])]
            check_assumed_scheme(predictions, assumed, own_rows)
    return result


def _evaluation(
    scored: _Scored, sets: Sequence[Predictions], truth: CaseList, notes: list[str]
) -> Evaluation:
    patients = {case.id: case.patient for case in truth.cases}
    if unlabelled := [case.id for case in truth.cases if not case.label]:
        notes.append(f"Not scored, for want of a true mask: {some(unlabelled)}.")
    unmatched = (str(path) for each in sets for path in each.unmatched)
    evaluation = Evaluation(
        scored.tables[0],
        summarise(scored.tables[0], patients),
        [*truth.problems, *dict.fromkeys(scored.problems)],
        notes,
        names=tuple(each.name for each in sets),
        passed_over=truth.passed_over + [PassedOver(p, "It has no true mask.") for p in unmatched],
        is_slice=all(each.covers_slice for each in sets),
    )
    if len(sets) == 1:
        return evaluation
    return replace(
        evaluation,
        compared_scores=scored.tables[1],
        compared_summary=summarise(scored.tables[1], patients),
        difference=summarise(differences(*scored.tables), patients),
    )
