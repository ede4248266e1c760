"""Several data sets side by side: which case is from which, and ids that they share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonpath
from pathlib import Path

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.grouping import bears
from glioseg.pipeline.cases.names import role_in
from glioseg.pipeline.cases.visits import is_person, is_visit, split_visit
from glioseg.pipeline.cases.vocabulary import has_word, is_word
from glioseg.transforms.core.sequences import SEQUENCES, words


def with_datasets(cases: Sequence[Case], root: Path) -> list[Case]:
    """Name each case's data set, if the root's sub-folders hold more than one."""
    inside = [case for case in cases if case.files and case.files[0].is_relative_to(root)]
    if not inside:
        return list(cases)
    top = len(Path(commonpath([case.files[0].parent for case in inside])).parts)
    folders = defaultdict(list)
    for case in inside:
        folders[case.files[0].parent.parts[top : top + 1]].append(case)
    sets = {
        folder[0]: members
        for folder, members in folders.items()
        if folder and _is_dataset(folder[0], members, top)
    }
    names = {id(case): name for name, members in sets.items() for case in members}
    return [replace(case, dataset=case.dataset or names.get(id(case), "")) for case in cases]


def _is_dataset(name: str, cases: Sequence[Case], depth: int) -> bool:
    """Tell a data set's folder from that of a grade, a split, a sequence, a visit or a patient."""
    parts = words(name)
    divides = has_word(f"{vocab.GRADES}|{vocab.SPLITS}", parts) and len(parts) < 3
    describes = all(is_word(vocab.DESCRIBING, word) for word in parts)
    if divides or describes or is_visit(name) or is_person(name) or role_in(name)[0] in SEQUENCES:
        return False
    patients = {case.declared_patient or split_visit(case.id)[0] for case in cases}
    if len(patients) > 1:
        return True
    has_subfolder = len(cases[0].files[0].parts) > depth + 2
    return has_subfolder and not bears(name, patients.pop())


def with_distinct_ids(cases: Sequence[Case]) -> list[Case]:
    """Put its data set's name before an id that two sets share. The patient stays one."""
    uses = Counter(case.id.casefold() for case in cases)
    return [
        replace(
            case,
            id=f"{case.dataset}_{case.id}",
            declared_patient=case.patient,
            declared_visit=case.visit,
        )
        if uses[case.id.casefold()] > 1 and case.dataset
        else case
        for case in cases
    ]
