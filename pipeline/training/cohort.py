"""The checked, labelled cases of a training run, by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.folders import read_provenance
from glioseg.pipeline.cases.case import Case, Problem, refuse
from glioseg.pipeline.cases.checks import check_cases, with_copies_as_one_patient
from glioseg.pipeline.cases.find import find_cases
from glioseg.pipeline.cases.splits import SIDES, split_cases
from glioseg.pipeline.progress import log
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.scans import require_sequences


@dataclass(frozen=True)
class Cohort:
    sides: dict[str, list[Case]]

    def items(self, side: str) -> list[dict[str, Any]]:
        return [case.item() for case in self.sides[side]]

    def patients(self, side: str) -> set[str]:
        return {case.patient for case in self.sides[side]}


def find_cohort(
    dataset_dir: str | None,
    split: str,
    sequences: Sequence[str],
    allow_missing: bool = False,
    labels: str | None = None,
    seed: int = 0,
    skip_unlabelled: bool = False,
    init_from: str | None = None,
) -> Cohort:
    """Find, check and split cases. The patients of a model `init_from` stay out of validation."""
    if not dataset_dir:  # MONAI's checks build the trainer with no data
        return Cohort({side: [] for side in SIDES})
    found = find_cases(dataset_dir, labels)
    labelled = with_copies_as_one_patient([case for case in found.cases if case.label])
    problems = [*found.problems, *check_cases(labelled)]
    if not (skip_unlabelled and labelled):
        problems += _missing_masks(found.cases)
    for case in labelled:
        try:
            require_sequences(case.sequences, sequences, allow_missing)
        except InputError as error:
            problems.append(Problem(case.id, str(error)))
    refuse(problems)
    if unlabelled := len(found.cases) - len(labelled):
        log.info("Leaving out %d unlabelled cases.", unlabelled)
    trained_on = read_provenance(init_from)["trained_on"] if init_from else ()
    return Cohort(split_cases(labelled, split, seed, trained_on))


def _missing_masks(cases: Sequence[Case]) -> Iterator[Problem]:
    """Name the unlabelled cases that lie among labelled ones; a whole unlabelled set is normal."""
    with_masks: set[Path] = set()
    owners: dict[Path, int] = {}
    for case in cases:
        for folder in case.images[0].parents:
            owners[folder] = owners.get(folder, 0) + 1
        with_masks.update(case.images[0].parents if case.label else ())
    for case in (case for case in cases if not case.label):
        company = next((p for p in case.images[0].parents if owners[p] > 1), None)
        set_aside = "test" in case.sides.values() or "_validation_" in case.id.lower()
        if not with_masks or (company in with_masks and not set_aside):
            remedy = "Add it (named seg, mask, label or gt), or set --skip_unlabelled true."
            yield Problem(case.id, f"it has no mask. {remedy}")
