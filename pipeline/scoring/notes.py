"""What an evaluation's scores rest on, in whole sentences."""

from collections.abc import Sequence

from glioseg.pipeline.cases.case import Case, some
from glioseg.pipeline.cases.overlap import overlap
from glioseg.pipeline.scoring.predictions import Predictions
from glioseg.transforms.core.labels import TISSUE_DEPTHS, LabelScheme

_AT_DEPTH = {1: "oedema", 2: "necrosis or other core", 3: "enhancing tumour"}


def prediction_notes(
    predictions: Predictions, cases: Sequence[Case], provenance_notes: Sequence[str] = ()
) -> list[str]:
    """Say which label schemes were used, what the model had seen, and which masks were edited."""
    schemes = {(case.require_scheme(), *predictions.scheme(case)) for case in cases}
    notes = sorted(
        f"Labels: the truth is {true}; {predictions.name} is {own} ({source})."
        for true, own, source in schemes
    )
    notes += sorted({note for pair in schemes for scheme in pair[:2] for note in _lacks(scheme)})
    if model := predictions.run.get("model"):
        notes += overlap(cases, model).notes()
    else:
        unknown = "The overlap with the model's own patients is unknown: the masks don't record it."
        notes += provenance_notes or [unknown]
    if edited := predictions.edited:
        notes.append(f"These masks were edited, and are scored as they stand: {some(edited)}.")
    if predictions.covers_slice:
        notes.append("The masks are one slice thick, and are scored on that slice alone.")
    if predictions.unmatched:
        notes.append(f"Files with no true mask: {some([p.name for p in predictions.unmatched])}.")
    return notes


def _lacks(scheme: LabelScheme) -> list[str]:
    depths = {TISSUE_DEPTHS[tissue] for tissue in scheme.legend}
    lacking = [name for depth, name in _AT_DEPTH.items() if depth not in depths]
    if scheme.tumour or not lacking:
        return []
    return [f"The scheme {scheme} has no {' and no '.join(lacking)}; regions are scored without."]
