"""Grouping loose files into cases, by what their names and folders share."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.folders import MOST_SERIES, File, Parts
from glioseg.pipeline.cases.names import read_name
from glioseg.pipeline.cases.visits import is_person, is_visit, split_visit, visit_span
from glioseg.pipeline.cases.vocabulary import has_digit, has_word, skeleton
from glioseg.transforms.core.sequences import is_acquisition_word, words


@dataclass
class Group:
    """The files of one case.

    Attributes:
        trail: the folders, and then the part of the files' names, that say whose they are.
        owner: that part of the names; empty if only folders say it.
        finding: why the group can't be a case, if it can't.
    """

    trail: Parts
    owner: str
    files: list[File] = field(default_factory=list)
    finding: str = ""

    @property
    def key(self) -> Parts:
        return key_of(self.trail)


def key_of(trail: Iterable[str]) -> Parts:
    """Return a trail's words, so that `p1/week1` and `P1_week1` are one."""
    return tuple(word for part in trail for word in words(part))


def trail_of(place: Parts, owner: str) -> Parts:
    """Return folders and an owner, without any part that a later one repeats."""
    parts = [*place, owner] if owner else list(place)
    bare = [read_name(part).owner or part for part in parts]  # as in p1_nifti
    return tuple(
        part
        for n, part in enumerate(parts)
        if not any(bears(later, bare[n]) for later in parts[n + 1 :])
    )


def bears(name: str, part: str) -> bool:
    """Tell whether a name holds all the words of another, in a row."""
    return f" {' '.join(words(part))} " in f" {' '.join(words(name))} "


def shared_length(lists: Iterable[Sequence[str]]) -> int:
    """Return how many of their first items all the lists share."""
    columns = list(zip(*lists, strict=False))
    return next((n for n, column in enumerate(columns) if len(set(column)) > 1), len(columns))


def group_by(files: Iterable[File], owner_of: Callable[[File], str]) -> list[Group]:
    """Group files by their folders and the owner that a function gives."""
    groups: dict[Parts, Group] = {}
    for file in files:
        trail = trail_of(file.place, owner := owner_of(file))
        groups.setdefault(key_of(trail), Group(trail, owner)).files.append(file)
    return list(groups.values())


def by_place(files: Iterable[File]) -> dict[Parts, list[File]]:
    """Sort files by the folders that say whose they are."""
    places = defaultdict(list)
    for file in files:
        places[file.place].append(file)
    return places


def group_scans(scans: Sequence[File], root_name: str) -> list[Group]:
    """Group the files that name their sequence."""
    places, unclear = by_place(scans), []
    owners: dict[File, str] = {}
    boilerplate = _boilerplate(places)
    for place, files in places.items():
        found = _owners(files, place[-1] if place else root_name)
        if found is None:
            names = ", ".join(file.path.name for file in files)
            finding = f"can't tell whether {names} are one case or several."
            unclear.append(Group(place, "", files, finding))
        else:
            owners |= {f: "" if name in boilerplate else name for f, name in found.items()}
    return group_by(owners, owners.__getitem__) + unclear


def _boilerplate(places: dict[Parts, list[File]]) -> set[str]:
    """Return the words that stand in the names of several patients' folders, and name no one."""
    uses: Counter[str] = Counter()
    for place, files in places.items():
        owner, *others = {file.name.owner for file in files}
        of_patient = (
            place and not is_visit(place[-1]) and (has_digit(place[-1]) or not files[0].name.lead)
        )
        if of_patient and not (others or has_digit(owner) or is_visit(owner)):
            uses[owner] += not has_word(f"{vocab.SPLITS}|{vocab.SITES}", words(place[-1]))
    return {owner for owner, count in uses.items() if count > 1}


def _owners(files: Sequence[File], folder: str) -> dict[File, str] | None:
    """Return whose each scan in one folder is, or None if that is unclear.

    The names are tried from the most literal reading to the loosest, until the sequences of
    a case come together.
    """
    owners = _without_variants(files)
    roles = Counter(file.role for file in files)
    repeats = max(roles.values()) > 1
    if len({owner.casefold() for owner in owners.values()}) == 1 or len(roles) == 1:
        return owners
    if any(file.name.exact for file in files):
        return owners
    named = {owner.casefold() for owner in owners.values()} - {""}
    if not repeats and all(not owner or bears(f.name.text, folder) for f, owner in owners.items()):
        return dict.fromkeys(files, "")
    if not repeats and len(named) == 1:
        return dict.fromkeys(files, max(owners.values(), key=[*owners.values()].count))
    by_lead = {file: "_".join(filter(None, (file.name.lead, _visit(file)))) for file in files}
    for reading in (owners, by_lead):
        if _come_together(reading):
            return reading
    if _are_series_of_one_patient(files, folder, repeats):
        several = len({_visit(file) for file in files}) > 1
        return {file: _visit(file) * several for file in files}
    return owners if repeats else None


def _without_variants(files: Sequence[File]) -> dict[File, str]:
    """Give `p1_t1_xyz` to `p1`, if that has plainly named scans and `xyz` can't be a visit."""
    sequences = _sequences_by({file: file.name.owner for file in files})

    def owner_of(file: File) -> str:
        name = file.name
        own, plain = (sequences.get(text.casefold(), ()) for text in (name.owner, name.lead))
        is_extra = not has_digit(name.tail) or len(own) == 1 < len(plain)
        is_other_visit = is_visit(name.tail) or split_visit(name.owner)[1]
        return name.lead if plain and is_extra and not is_other_visit else name.owner

    return {file: owner_of(file) for file in files}


def _sequences_by(owners: dict[File, str]) -> dict[str, set[str]]:
    sequences = defaultdict(set)
    for file, owner in owners.items():
        sequences[owner.casefold()].add(file.role)
    return dict(sequences)


def _come_together(owners: dict[File, str]) -> bool:
    """Tell whether some named owner has several sequences."""
    return any(owner and len(roles) > 1 for owner, roles in _sequences_by(owners).items())


def _visit(file: File) -> str:
    span = visit_span(file.name.text)
    return file.name.text[span.start : span.stop]


def _are_series_of_one_patient(files: Sequence[File], folder: str, repeats: bool) -> bool:
    """Tell whether names that all differ are those of series, as a scanner's export has them."""
    shared = shared_length(words(file.name.lead) for file in files)
    leads = [" ".join(words(file.name.lead)[shared:]) for file in files]
    leads = [re.sub(rf"\b{vocab.SERIES}\b", "0", lead) for lead in leads]
    owners = {file.name.owner for file in files} - {""}
    in_folder_s_name = all(bears(file.name.text, folder) for file in files)
    one_series = len(owners) > 1 and len(set(map(skeleton, owners))) == 1
    if any(map(is_person, leads)) or (one_series and re.search(r"[^\W\d_]", "".join(leads))):
        return False
    numbered = not re.search(r"[^\W\d_]", "".join(leads))
    sequences = len({file.role for file in files})
    if repeats:
        return (numbered or in_folder_s_name) and sequences > 2 and len(files) <= MOST_SERIES
    from_scanner = any(map(is_acquisition_word, key_of(file.name.text for file in files)))
    return sequences > 2 or (numbered and bool(files[0].place or from_scanner))
