"""The checked, labelled cases of a training run, by split."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import ANY_SPLIT, Case, CaseList, Problem, refuse, some
from glioseg.pipeline.cases.checks import check_cases, with_copies_as_one_patient
from glioseg.pipeline.cases.entries import case_from_entry
from glioseg.pipeline.cases.find import find_cases
from glioseg.pipeline.cases.patients import patient_key, patient_keys
from glioseg.pipeline.cases.splits import SIDES, split_cases
from glioseg.pipeline.files import read_json
from glioseg.pipeline.model_folders import SPLIT, holds_a_run, read_provenance
from glioseg.pipeline.progress import log
from glioseg.pipeline.training.truth import unedited_cases, with_masks_from, with_tumour_free
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.scans import require_sequences

LOADER_SCHEME = "brats2020"  # what the loader assumes of an item that names no label scheme


@dataclass(frozen=True)
class Cohort:
    """A run's cases.

    Attributes:
        sides: the cases for `training`, `validation` and `test`.
        sequences: the network's input channels.
        never_held_out: the keys of patients that can't judge a model: those that the starting
            model was trained on, and those whose masks are a model's own.
    """

    sides: Mapping[str, list[Case]]
    sequences: Sequence[str] = ()
    never_held_out: set[str] = field(default_factory=set)

    def items(self, side: str, apart_from: Any = None) -> list[dict[str, Any]]:
        """Return a side's items, but for the patients who are also in the dataset `apart_from`."""
        others = [] if apart_from is None else cases_of(apart_from, self.sequences)
        taken = patient_keys(case.patient for case in others)
        items = [c.item() for c in self.sides[side] if patient_key(c.patient) not in taken]
        # MONAI's DataLoader can batch only items that have the same keys.
        blanks = {key: "" for item in items for key, value in item.items() if type(value) is str}
        return [blanks | item for item in items]


def find_cohort(
    dataset_dir: str | Sequence[str] | None,
    split: str,
    sequences: Sequence[str],
    allow_missing: bool = False,
    labels: str | None = None,
    seed: int = 0,
    skip_unlabelled: bool = False,
    init_from: str | None = None,
    masks: str | None = None,
    use_unedited: bool = False,
    tumour_free: Sequence[str] = (),
    output_dir: str = "run",
    run_dir: str | None = None,
) -> Cohort:
    """Find, check and split cases, and refuse all the bad ones together.

    Args:
        dataset_dir: one data set or several, each as `find_cases` takes it.
        split: whose fixed splits and shares apply: whole_volume, middle_slice or multiclass.
        sequences, allow_missing: those that a case needs; any one of them, with `allow_missing`.
        labels: the masks' label scheme, where their layout implies none.
        seed: draws the sides that nothing fixes.
        skip_unlabelled: leave out a case that has no mask, where it would be an error.
        init_from: a model to fine-tune. Its training patients stay out of validation.
        masks: a folder of masks, which take the place of the data set's own.
        use_unedited: train on a model's masks that nobody has changed, too.
        tumour_free: data sets of people without a tumour, which need no masks.
        output_dir: where the empty masks of those are written.
        run_dir: a run whose cases keep their sides; by default, any that is in `output_dir`.
    """
    if not dataset_dir:  # MONAI's checks build the trainer with no data
        return Cohort({side: [] for side in SIDES}, sequences)
    found = find_cases(dataset_dir, labels)
    if summary := found.summary():
        log.info("%s", summary)
    found, as_written = with_masks_from(Path(masks), found) if masks else (found, set())
    found = with_tumour_free(tumour_free, found, dataset_dir, Path(output_dir))
    labelled = with_copies_as_one_patient([case for case in found.cases if case.label])
    problems = [*found.problems, *check_cases(labelled)]
    if not ((skip_unlabelled or masks) and labelled):
        problems += _missing_masks(found.cases)
    refuse([*problems, *_missing_sequences(labelled, sequences, allow_missing)])
    _report(found)
    unedited = unedited_cases(labelled, as_written, use_unedited)
    pinned = [*read_provenance(init_from)["trained_on"]] if init_from else []
    if use_unedited:
        pinned += [case.patient for case in unedited]
    cases = [case for case in labelled if use_unedited or case not in unedited]
    # A resumed run draws no sides again: those that it left out of its split were not held out.
    cases = _with_earlier_sides(cases, Path(run_dir or output_dir), None if run_dir else "training")
    return Cohort(split_cases(cases, split, seed, pinned), sequences, patient_keys(pinned))


def cases_to_evaluate(cohort: Cohort, side: str, bundle_root: str) -> list[Case]:
    """Return one side of the split, `all`, or as `held_out` every case not trained on."""
    everyone = sorted((c for cases in cohort.sides.values() for c in cases), key=lambda c: c.id)
    seen = patient_keys(read_provenance(bundle_root)["trained_on"])
    held_out = [case for case in everyone if patient_key(case.patient) not in seen]
    if cases := {**cohort.sides, "all": everyone, "held_out": held_out}[side]:
        return cases
    raise InputError(f"No case is on the side {side!r}. Check --dataset_dir, or set --side all.")


def cases_of(dataset: Any, sequences: Sequence[str]) -> list[Case]:
    """Return the cases that a MONAI dataset's items stand for, even if they are a user's own."""
    cases = []
    for number, item in enumerate(items_of(dataset)):
        try:
            case = case_from_entry(item, Path(), () if "sequences" in item else tuple(sequences))
        except InputError as error:
            raise InputError(f"Item {number} of a dataset: {error}") from None
        cases.append(replace(case, scheme=case.scheme or parse_scheme(LOADER_SCHEME)))
    return cases


def items_of(dataset: Any) -> Sequence[Mapping[str, Any]]:
    """Return a MONAI dataset's `data`, from within any datasets that wrap it."""
    while hasattr(dataset, "data"):
        dataset = dataset.data
    if not isinstance(dataset, Sequence) or not all(isinstance(i, Mapping) for i in dataset):
        raise InputError(
            "A run records its cases, so a dataset's `data` must be a list of dictionaries of "
            f"paths, not this {type(dataset).__name__}."
        )
    return dataset


def _with_earlier_sides(cases: Sequence[Case], run: Path, others: str | None) -> list[Case]:
    """Keep each patient where a run put them, whatever has changed; `others` get this side."""
    if not holds_a_run(run):
        return list(cases)
    split = read_json(run / SPLIT)
    sides = {patient_key(entry["patient"]): side for side in SIDES for entry in split.get(side, ())}
    found = ((case, sides.get(patient_key(case.patient), others)) for case in cases)
    return [replace(case, sides={ANY_SPLIT: side}) if side else case for case, side in found]


def _report(found: CaseList) -> None:
    if unlabelled := [case.id for case in found.cases if not case.label]:
        log.info("Leaving out %d cases with no mask: %s.", len(unlabelled), some(unlabelled))
    warned: dict[str, list[str]] = {}
    for case in (case for case in found.cases if case.label):
        for warning in case.warnings.splitlines():
            warned.setdefault(warning, []).append(case.id)
    for warning, names in warned.items():
        log.warning("%s: %s", some(names), warning)


def _missing_sequences(
    cases: Sequence[Case], sequences: Sequence[str], allow_missing: bool
) -> Iterator[Problem]:
    for case in cases:
        try:
            require_sequences(case.sequences, sequences, allow_missing)
        except InputError as error:
            yield Problem(case.id, str(error))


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
            remedy = (
                "Add it (named seg, mask, label or gt), set --skip_unlabelled true, or give its "
                "folder as --tumour_free."
            )
            yield Problem(case.id, f"it has no mask. {remedy}")
