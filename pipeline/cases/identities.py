"""Naming cases, and telling their patients and visits from the folders and names above them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.folders import File, Parts
from glioseg.pipeline.cases.grouping import Group, bears
from glioseg.pipeline.cases.names import LABEL, UNNAMED
from glioseg.pipeline.cases.visits import has_date, is_person, is_visit, split_visit, visit_span
from glioseg.pipeline.cases.vocabulary import has_digit, has_word, is_word
from glioseg.transforms.core.sequences import words

_MOST_VISITS = 40  # of one patient; more folders than that are patients, whatever they are called
_MOST_NUMBERED_VISITS = 12


def identify(groups: Sequence[Group], root: Path) -> list[Case]:
    """Return a case for each group, with its id, patient, visit and grade, but no files yet."""
    people = patients_and_visits([g.trail for g in groups], [not g.owner for g in groups], root)
    places = Counter(group.files[0].place for group in groups)
    paths = [_id_path(group, root, places[group.files[0].place] > 1) for group in groups]
    uses = Counter(path[-1].casefold() for path in paths)
    has_visits = max(Counter(patient for patient, _ in people).values(), default=0) > 1
    cases = []
    for group, path, (patient, visit) in zip(groups, paths, people, strict=True):
        # A name that is another case's too, or only a visit's, takes those of its folders.
        is_short = uses[path[-1].casefold()] > 1 or (has_visits and path[-1] == visit)
        parts = group.files[0].path.parts
        grade = next((p.upper() for p in parts if is_word(vocab.GRADES, p.lower())), None)
        case_id = "_".join(path) if is_short else path[-1]
        cases.append(Case(case_id, declared_patient=patient, declared_visit=visit, grade=grade))
    return cases


def _id_path(group: Group, root: Path, shares_folder: bool) -> Parts:
    """Return the folders under the root that a case lies in, and then its own name.

    Ids name the masks in users' output folders, so a change here must keep those of earlier
    releases: docs/layouts.md states the rule.
    """
    scans = [file for file in group.files if file.is_scan]
    scans = scans or [file for file in group.files if file.role in (UNNAMED, LABEL)] or group.files
    first = scans[0]
    in_one_folder = len({file.path.parent for file in scans}) == 1
    is_plain = in_one_folder and (shares_folder or not first.name.literal)
    if len({file.home for file in scans}) > 1 or not (group.owner or is_plain):
        return group.trail or (root.name,)
    masks = [f for f in group.files if f.role == LABEL and f.path.parent == first.path.parent]
    folder = first.home[-1] if first.home else root.name
    name = _name(group.owner, list(dict.fromkeys(scans + masks)), folder, shares_folder)
    return (*first.home[: -1 if first.home[-1:] == (name,) else None], name)


def _name(owner: str, files: Sequence[File], folder: str, shares_folder: bool) -> str:
    """Return what the files' names share or, if they differ but bear their folder's, that one."""
    literal, *others = {file.name.literal.casefold(): file.name.literal for file in files}.values()
    if literal and not others:
        return literal if not owner or bears(literal, owner) else owner
    one_each = len({file.role for file in files}) == len(files)
    bear_folder = all(bears(f.name.text, folder) and not f.name.exact for f in files if f.is_scan)
    return folder if one_each and bear_folder and not shares_folder else owner or folder


def patients_and_visits(
    trails: Sequence[Parts], by_folder: Sequence[bool], root: Path
) -> list[tuple[str, str]]:
    """Return each case's patient and visit, in the light of all the cases.

    Args:
        trails: for each case, the folders under the root and the name that say whose it is.
        by_folder: for each, whether its last part is a folder's name, and not the files' own.
    """
    children = defaultdict(set)
    for trail in filter(None, trails):
        children[trail[:-1]].add(trail[-1].casefold())
    uses = Counter(name for names in children.values() for name in names)
    people = []
    for trail, is_folder in zip(trails, by_folder, strict=True):
        siblings = children[trail[:-1]]
        recurs = is_folder and any(uses[name] > 1 for name in siblings)
        people.append(_patient_and_visit(trail, len(siblings), recurs, root))
    return people


def _patient_and_visit(trail: Parts, siblings: int, recurs: bool, root: Path) -> tuple[str, str]:
    """Read one trail. `recurs`: a folder beside its last has a namesake under another parent."""
    if not trail or (len(trail) == 1 and is_visit(trail[0]) and siblings <= _MOST_VISITS):
        outer = (root.parent.name, root.name) if is_visit(root.name) else (root.name,)
        trail, recurs = (*outer, *trail), False
    visits = [part for part in trail[:-1] if is_visit(part)]
    *above, last = [part for part in trail[:-1] if not is_visit(part)] + [trail[-1]]
    # A cohort's folders may be dates, but are never called `baseline`.
    is_stage = is_visit(last) and not has_date(last)
    parent = above[-1] if above and (is_stage or not _holds_patients(above[-1])) else ""
    if parent and _is_visit_of(parent, last, siblings, recurs):
        is_told = is_visit(last) or visit_span(last) or (siblings > 1 and not visits)
        visits, last, above = visits + [last] * bool(is_told), parent, above[:-1]
    elif is_visit(last):
        return "_".join(trail), ""
    patient, own_visit = split_visit(last)
    # Each hospital has its own patient 1.
    sites = [part for part in above if has_word(vocab.SITES, words(part))]
    is_local = patient.isdecimal() or (is_person(patient) and len(words(patient)) <= 2)
    return "_".join([*sites * is_local, patient]), "_".join(filter(None, [own_visit, *visits]))


def _is_visit_of(parent: str, name: str, siblings: int, recurs: bool) -> bool:
    if is_visit(name) or (
        visit_span(name).start == 0 < len(visit_span(name)) and has_digit(parent)
    ):
        return siblings <= _MOST_VISITS and not is_person(split_visit(name)[0])
    if is_person(name) or siblings > _MOST_NUMBERED_VISITS:
        return False
    return recurs or is_person(parent)


def _holds_patients(folder: str) -> bool:
    parts = words(folder)
    is_numbered = any(map(str.isdecimal, parts))  # LGG-104 is a patient
    is_part = has_word(f"{vocab.GRADES}|{vocab.SPLITS}", parts) and not is_numbered
    return not is_person(folder) and (is_part or has_word(f"{vocab.SITES}|{vocab.COHORTS}", parts))
