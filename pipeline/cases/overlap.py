"""Whether a model has seen a data set's patients, as far as their ids can tell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from glioseg.pipeline.cases.case import Case, some
from glioseg.pipeline.cases.patients import patient_key, patient_keys

# data_manifest.json links these ids with each other.
_LINKED = r"brats(1[789]|20)_|tcga-"
# These collections hold some of each other's patients, under ids that nothing links.
_RENUMBERED = r"brats(?!-(ssa|ped|men|met))|tcga-|fets|upenn-gbm|ucsf-pdgm"


@dataclass(frozen=True)
class Overlap:
    """Cases' ids, by what a model's record says of their patients."""

    trained_on: list[str]
    chosen_on: list[str]
    new: list[str]
    unknown: list[str]

    def notes(self) -> list[str]:
        """Return whole sentences for a report."""
        known = len(self.trained_on) + len(self.chosen_on) + len(self.new)
        notes = []
        if known:
            notes.append(
                f"Of {known + len(self.unknown)} cases, the model was trained on "
                f"{len(self.trained_on)} and chosen on {len(self.chosen_on)}"
                + (f"; {len(self.new)} are new to it, by their ids." if self.new else ".")
            )
        if self.unknown:
            notes.append(
                f"The overlap with the model's own patients is unknown for {some(self.unknown)}: "
                "their ids can't be matched with those that it was trained and chosen on."
            )
        if self.trained_on:
            flattered = some(self.trained_on)
            notes.append(f"Warning: scores of training patients flatter a model: {flattered}.")
        return notes


def overlap(cases: Sequence[Case], provenance: Mapping[str, Any]) -> Overlap:
    """Sort cases by the `trained_on` and `chosen_on` of a model's provenance.

    A patient is new only if the model's own patients have ids of the same series, and none
    comes from a collection that may hold this patient under another id.
    """
    trained, chosen = (patient_keys(provenance.get(key, ())) for key in ("trained_on", "chosen_on"))
    own_series = {_series(key) for key in trained | chosen}
    renumbered = {series for series in own_series if re.match(_RENUMBERED, series)}
    result = Overlap([], [], [], [])
    for case in cases:
        series = _series(key := patient_key(case.patient))
        may_hide = re.match(_RENUMBERED, series) and renumbered - {series}
        if key in trained | chosen:
            (result.trained_on if key in trained else result.chosen_on).append(case.id)
        elif series in own_series and not may_hide:
            result.new.append(case.id)
        else:
            result.unknown.append(case.id)
    return result


def _series(key: str) -> str:
    """Return what the ids of one collection share: all but their running number."""
    return "brats20_" if re.match(_LINKED, key) else re.sub(r"\d+(?=\D*$)", "#", key)
