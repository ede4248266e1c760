"""Scoring folders of predictions against the truth."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from glioseg.pipeline.bundle.settings import absolute
from glioseg.pipeline.cases.case import Case, CaseList, Problem, refuse
from glioseg.pipeline.cases.checks import require_scheme
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.reports.pictures import case_picture
from glioseg.pipeline.scoring.outputs import Evaluation, claimed, write_evaluation
from glioseg.pipeline.scoring.predictions import Predictions
from glioseg.pipeline.scoring.scores import MISS, Scores, score_masks
from glioseg.pipeline.scoring.summary import differences, summarise
from glioseg.pipeline.scoring.truth import find_truth
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import SchemeError, read_mask
from glioseg.transforms.core.scans import read_scans
from glioseg.transforms.core.sequences import REFERENCE_ORDER

_Path = str | PathLike[str]


@dataclass
class _Scored:
    """One folder of predictions, as it is being scored."""

    rows: list[dict[str, object]] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def evaluate(
    predictions: _Path,
    truth: _Path,
    output_dir: _Path | None = None,
    *,
    compare: _Path | None = None,
    labels: str | None = None,
    prediction_labels: str | None = None,
    report: bool = True,
) -> Evaluation:
    """Score any tool's masks as BraTS 2023 does. Failed cases are named in `problems`.

    Args:
        predictions: a folder of masks named for their cases, or one mask.
        truth: a dataset in any layout, a folder of masks, or one mask.
        output_dir: where the tables and the report go; without it, nothing is written.
        compare: a second folder of predictions, for its paired difference from the first.
        labels: the truth's label scheme, where its layout implies none.
        prediction_labels: the predictions' scheme, if it is not the truth's.
    """
    roots = [Path(absolute(root)) for root in (predictions, compare) if root]
    folder = Path(absolute(output_dir)) if output_dir else None
    found = find_truth(Path(absolute(truth)), labels)
    return score_folders(roots, found, folder, prediction_labels, report)


def score_folders(
    roots: Sequence[Path],
    truth: CaseList,
    folder: Path | None,
    labels: str | None = None,
    report: bool = True,
) -> Evaluation:
    cases = _scorable(truth)
    sets = [Predictions(root, cases, labels) for root in roots]
    patients = {case.id: case.patient for case in cases}
    inputs = {"predictions": [str(root) for root in roots], "truth": [str(c.label) for c in cases]}
    with claimed(folder, inputs):
        scored = [
            _score_all(each, cases, report and bool(folder) and each is sets[0]) for each in sets
        ]
        tables = [pd.DataFrame(each.rows) for each in scored]
        evaluation = Evaluation(
            tables[0],
            summarise(tables[0], patients),
            [*truth.problems, *dict.fromkeys(p for each in scored for p in each.problems)],
            [note for each in sets for note in _notes(each, truth.cases)],
        )
        if len(tables) > 1:
            difference = summarise(differences(*tables), patients)
            evaluation = replace(evaluation, compared_scores=tables[1], difference=difference)
        if folder:
            write_evaluation(
                folder, evaluation, inputs, cases, scored[0].pictures if report else None
            )
    log.info("%s", evaluation)
    return evaluation


def _scorable(truth: CaseList) -> list[Case]:
    cases = [case for case in truth.cases if case.label]
    if not cases:
        refuse(truth.problems)
        raise InputError(f"None of the true cases, such as {truth.cases[0].id}, has a mask.")
    for case in cases:
        try:
            require_scheme(case)
        except InputError as error:
            raise InputError(f"{case.id}: {error}") from None
    return cases


def _score_all(predictions: Predictions, cases: Sequence[Case], pictures: bool) -> _Scored:
    scored = _Scored()
    futures = prefetch(lambda case: _score_case(predictions, case, pictures), cases)
    for case, future in zip(
        cases, progress(futures, len(cases), "Scoring", unit="case"), strict=True
    ):
        try:
            scores, finding, picture = future.result()
        except SchemeError as error:  # a wrong scheme makes every other case's score suspect too
            raise SchemeError(f"{case.id}: {error}") from None
        except InputError as error:
            scored.problems.append(Problem(case.id, f"{error} It is not scored."))
            continue
        scored.rows += [{"case": case.id, "region": key, **row} for key, row in scores.items()]
        scored.problems += [Problem(case.id, f"{finding} It counts as a miss.")] if finding else []
        scored.pictures |= {case.id: picture} if picture else {}
    if not scored.rows:
        refuse(scored.problems)
    return scored


def _score_case(
    predictions: Predictions, case: Case, with_picture: bool
) -> tuple[dict[str, Scores], str | None, bytes | None]:
    true_scheme = require_scheme(case)
    truth = read_mask(str(case.label), true_scheme)
    scheme, _ = predictions.scheme(case, true_scheme)
    regions = [region for region in true_scheme.regions if region in scheme.regions]
    try:
        pred, finding = predictions.read(case, scheme), None
        if predictions.covers_slice and truth.grid.holds(pred.grid):
            truth = truth.cropped(truth.grid.box_around(pred.grid))
        if not truth.grid.same_voxels(pred.grid):
            raise InputError(f"its prediction has {pred.grid}, but its truth has {truth.grid}.")
    except SchemeError:
        raise
    except InputError as error:
        pred, finding = Volume(np.zeros_like(truth.voxels), truth.affine), str(error)
    scores = score_masks(pred.on(truth.grid), truth, regions)
    if finding:
        scores = {region: row | MISS for region, row in scores.items()}
    picture = case_picture(_scan(case), pred, truth, len(regions)) if with_picture else None
    return scores, finding, picture


def _scan(case: Case) -> Volume | None:
    for name in (name for name in REFERENCE_ORDER if name in case.sequences):
        with suppress(InputError):  # scores need no scan, so a bad one fails nothing
            return read_scans(case.images, case.sequences, [name]).reference
    return None


def _notes(predictions: Predictions, everyone: Sequence[Case]) -> list[str]:
    """Say what the scores rest on: the label schemes, and what the model had seen."""
    cases = [case for case in everyone if case.label]
    schemes = {(require_scheme(c), *predictions.scheme(c, require_scheme(c))) for c in cases}
    notes = sorted(
        f"Labels: the truth is {true}; {predictions.root.name} is {own} ({source})."
        for true, own, source in schemes
    )
    if model := predictions.run.get("model"):
        seen = {name.casefold(): use for use in ("chosen_on", "trained_on") for name in model[use]}
        uses = Counter(seen.get(case.patient.casefold()) for case in cases)
        notes.append(
            f"Of {len(cases)} cases, the model was trained on {uses['trained_on']} and chosen on "
            f"{uses['chosen_on']}; {uses[None]} are new to it, by their ids."
        )
        if trained := [c.id for c in cases if seen.get(c.patient.casefold()) == "trained_on"]:
            notes.append(f"Warning: scores of training patients flatter a model: {_some(trained)}.")
    else:
        notes.append("Whether the model was trained or chosen on these patients is not recorded.")
    if predictions.covers_slice:
        notes.append("The masks are one slice thick, and are scored on that slice alone.")
    if unlabelled := [case.id for case in everyone if not case.label]:
        notes.append(f"Not scored, for want of a true mask: {_some(unlabelled)}.")
    if predictions.unmatched:
        notes.append(f"Files with no true mask: {_some([p.name for p in predictions.unmatched])}.")
    return notes


def _some(names: Sequence[str], shown: int = 5) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if names[shown:] else "")
