"""Grouping loose files into cases by their names: BraTS, BIDS and hand-made folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from glioseg.pipeline.cases.case import Case, CaseList, Problem
from glioseg.pipeline.cases.names import LABEL, Named, read_name
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.sequences import SEQUENCES, words

_GRADES = ("HGG", "LGG")
_REMEDY = "List the files in a CSV file, or pass one case with --flair, --t1, --t1ce and --t2."


@dataclass
class _Group:
    name: str
    folder: Path
    files: list[Named] = field(default_factory=list)

    @property
    def has_scans(self) -> bool:
        return any(file.role != LABEL for file in self.files)


def walk(root: Path) -> Iterator[Path]:
    """Yield every file that is not hidden, following links but entering no folder twice."""
    above = {root: {root.resolve()}}
    for top, folders, names in os.walk(root, followlinks=True):
        here, kept = Path(top), []
        for name in sorted(folders):
            real = (here / name).resolve()
            if not name.startswith((".", "__MACOSX")) and real not in above[here]:
                above[here / name] = above[here] | {real}
                kept.append(name)
        folders[:] = kept
        yield from (here / name for name in sorted(names) if not name.startswith("."))


def group_files(paths: Iterable[Path], root: Path) -> CaseList:
    by_folder: dict[Path, list[Named]] = defaultdict(list)
    problems = []
    for path in paths:
        try:
            named = read_name(path)
        except InputError as error:
            problems.append(Problem(path.parent.name, str(error)))
            continue
        # BIDS keeps processed copies of the scans under derivatives/, beside the masks.
        if named and (named.role == LABEL or "derivatives" not in path.relative_to(root).parts):
            by_folder[path.parent.parent if named.filed_by_role else path.parent].append(named)
    groups = []
    for folder, files in by_folder.items():
        try:
            groups += _groups_in(folder, files)
        except InputError as error:
            problems.append(Problem(folder.name, str(error)))
    groups = _with_distant_masks(groups)
    uses = Counter(group.name.casefold() for group in groups)
    cases = []
    for group in groups:
        try:
            cases.append(_case(group, root, shares_name=uses[group.name.casefold()] > 1))
        except InputError as error:
            problems.append(Problem(group.name, str(error)))
    return CaseList(cases, problems)


def _groups_in(folder: Path, files: list[Named]) -> list[_Group]:
    groups: dict[str, _Group] = {}
    for file in files:
        name = file.owner or folder.name
        groups.setdefault(name.casefold(), _Group(name, folder)).files.append(file)
    scanned = [group for group in groups.values() if group.has_scans]
    if len(groups) == 1 or len({file.role for file in files}) < len(files):
        return list(groups.values())
    # No role comes twice, yet the names differ: one case, if its scans bear the folder's name.
    own = f" {' '.join(words(folder.name))} "
    if scanned and all(own in f" {' '.join(words(group.name))} " for group in scanned):
        strangers = [f for f in files if f.exact and f.owner.casefold() != folder.name.casefold()]
        if not strangers:
            return [_Group(folder.name, folder, files)]
    if len(scanned) == 1 and all(not file.owner for file in files if file not in scanned[0].files):
        return [_Group(scanned[0].name, folder, files)]
    if len(scanned) > 1 and not all(file.exact for file in files):
        names = ", ".join(file.path.name for file in files)
        raise InputError(f"can't tell whether {names} are one case or several. {_REMEDY}")
    return list(groups.values())


def _with_distant_masks(groups: list[_Group]) -> list[_Group]:
    """Give a mask that lies alone, as under labels/, to the one case of its name."""
    scanned: dict[str, list[_Group]] = defaultdict(list)
    for group in groups:
        if group.has_scans:
            scanned[group.name.casefold()].append(group)
    kept = []
    for group in groups:
        owners = scanned[group.name.casefold()]
        if not group.has_scans and len(owners) == 1:
            owners[0].files += group.files
        else:
            kept.append(group)
    return kept


def _case(group: _Group, root: Path, shares_name: bool) -> Case:
    paths: dict[str, Path] = {}
    for file in group.files:
        if file.role in paths:
            raise InputError(
                f"both {paths[file.role]} and {file.path} are its {file.role}. {_REMEDY}"
            )
        paths[file.role] = file.path
    sequences = tuple(name for name in SEQUENCES if name in paths)
    grade = next((part.upper() for part in group.folder.parts if part.upper() in _GRADES), None)
    case_id, patient = group.name, None
    if shares_name:
        parents = list(group.folder.relative_to(root).parts)
        named_by_folder = parents[-1:] == [group.name]
        parents = parents[:-1] if named_by_folder else parents
        case_id = "_".join([*parents, group.name])
        # patient1/visit1 and patient2/visit1: the folder above is the patient.
        is_visit = not any(file.owner for file in group.files) and parents and not grade
        patient = "_".join(parents) if is_visit else group.name
    images = tuple(paths[name] for name in sequences)
    return Case(case_id, images, sequences, paths.get(LABEL), declared_patient=patient, grade=grade)
