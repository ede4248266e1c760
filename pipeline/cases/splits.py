"""Splitting cases by patient."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from glioseg.pipeline.cases.case import ANY_SPLIT, Case
from glioseg.pipeline.cases.patients import brats_2020, known_grade, patient_key
from glioseg.transforms.core.errors import InputError

SIDES = ("training", "validation", "test")
HELD_OUT_SHARES = {
    "middle_slice": {"validation": 0.3},
    "multiclass": {"validation": 0.2, "test": 0.12},
    "whole_volume": {"validation": 0.2},
}


def split_cases(
    cases: Sequence[Case], split: str, seed: int = 0, trained_on: Collection[str] = ()
) -> dict[str, list[Case]]:
    """Return the cases of each side; all of a patient's cases share one.

    A patient's side is, in this order: training, if a model being fine-tuned was trained on them;
    what their manifest says; data_manifest.json's side; or drawn by the seed, within their grade.
    """
    sides = dict(_fixed_sides(split))
    for case in cases:
        if declared := case.sides.get(split, case.sides.get(ANY_SPLIT)):
            sides[patient_key(case.patient)] = declared
    sides |= {patient_key(patient): "training" for patient in trained_on}
    grades = _grades(cases)
    open_grades = {patient: grade for patient, grade in grades.items() if patient not in sides}
    sides |= _drawn_sides(open_grades, HELD_OUT_SHARES[split], seed)
    present = [sides[patient] for patient in grades]
    if open_grades and "validation" not in present and present.count("training") > 1:
        sides[min(open_grades, key=lambda name: _draw(name, seed))] = "validation"
    return {side: [c for c in cases if sides[patient_key(c.patient)] == side] for side in SIDES}


def fold_cases(cases: Sequence[Case], folds: int, seed: int = 0) -> list[dict[str, list[Case]]]:
    """Return each fold's sides. Every patient validates once, and the grades are dealt evenly."""
    grades = _grades(cases)
    if not 2 <= folds <= len(grades):
        raise InputError(
            f"{len(grades)} patients can't make {folds} folds. "
            "Give at least 2 folds, and no more than there are patients."
        )
    order = sorted(grades, key=lambda patient: (grades[patient], _draw(patient, seed)))
    held_out = [set(order[fold::folds]) for fold in range(folds)]
    return [
        {
            "training": [case for case in cases if patient_key(case.patient) not in patients],
            "validation": [case for case in cases if patient_key(case.patient) in patients],
        }
        for patients in held_out
    ]


def _grades(cases: Sequence[Case]) -> dict[str, str]:
    return {patient_key(c.patient): c.grade or known_grade(c.patient) or "" for c in cases}


@cache
def _fixed_sides(split: str) -> dict[str, str]:
    manifest = brats_2020()
    keys = manifest["splits"][split]
    others = manifest["other_patients"].get(split, {})
    return {
        patient_key(patient): side
        for side, key in keys.items()
        for patient in (*(entry["id"] for entry in manifest[key]), *others.get(side, ()))
    }


def _drawn_sides(
    grades: Mapping[str, str], shares: Mapping[str, float], seed: int
) -> dict[str, str]:
    strata = defaultdict(list)
    for patient in sorted(grades, key=lambda name: _draw(name, seed)):
        strata[grades[patient]].append(patient)
    sides = dict.fromkeys(grades, "training")
    for patients in strata.values():
        dealt = [
            side for side, share in shares.items() for _ in range(round(share * len(patients)))
        ]
        sides |= dict(zip(patients, dealt, strict=False))
    return sides


def _draw(patient: str, seed: int) -> bytes:
    """Return a patient's place in a shuffle, which other patients don't change."""
    return hashlib.sha256(f"{seed}:{patient}".encode(errors="backslashreplace")).digest()
