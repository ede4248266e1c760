"""Giving masks, and files whose names tell no sequence, to the cases that they belong to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.folders import File, Parts
from glioseg.pipeline.cases.grouping import (
    Group,
    by_place,
    group_by,
    key_of,
    shared_length,
    trail_of,
)
from glioseg.pipeline.cases.names import LABEL, UNNAMED
from glioseg.pipeline.cases.visits import is_person, is_visit
from glioseg.pipeline.cases.vocabulary import has_digit, has_word, skeleton
from glioseg.transforms.core.sequences import words


def adopt(groups: Sequence[Group], files: Sequence[File]) -> list[File]:
    """Add each file to the one group that its path names, and return the files that have none."""
    hosts = _Hosts(groups, [file for file in files if file.role == LABEL])
    found = [(file, hosts.of(file)) for file in files]
    for file, host in found:
        if host:
            host.files.append(file)
    return [file for file, host in found if not host]


class _Hosts:
    def __init__(self, groups: Sequence[Group], masks: Sequence[File]) -> None:
        self.by_key = {group.key: group for group in groups}
        self.by_name: dict[Parts, list[Group]] = defaultdict(list)
        self.by_place: dict[Parts, list[Group]] = defaultdict(list)
        for group in groups:
            self.by_name[key_of(group.trail[-1:])].append(group)
            for place in {file.place for file in group.files}:
                self.by_place[place].append(group)
        self.alone = len(groups) == 1
        self.one_mask = len(masks) == 1

    def of(self, file: File) -> Group | None:
        """Go by the very same name, then by the name anywhere in the path, then by the folder."""
        exact = self.by_key.get(key_of(trail_of(file.place, file.name.owner)))
        return exact or self._by_name(file) or self._by_folder(file)

    def _by_name(self, file: File) -> Group | None:
        spelled = key_of((*file.place, file.name.owner))
        named = {
            id(group): group
            for run in _runs(spelled)
            for group in self.by_name.get(run, ())
            if _fits(file, spelled, group, is_unique=len(self.by_name[run]) == 1)
        }
        ranks = [
            (sum(word in spelled for word in g.key), shared_length([g.trail, file.place]))
            for g in named.values()
        ]
        best = [g for g, rank in zip(named.values(), ranks, strict=True) if rank == max(ranks)]
        return best[0] if len(best) == 1 else None

    def _by_folder(self, file: File) -> Group | None:
        """Return the only case in the file's folder, or in the one above that holds that."""
        place = file.place
        while place and place not in self.by_place and not _names_someone(place[-1]):
            place = place[:-1]
        hosts = self.by_place.get(place, [])
        if len(hosts) != 1 or not (place or self.alone) or (file.name.exact and file.name.owner):
            return None
        host, owner = hosts[0], file.name.owner
        # In a folder that is named for the case, a mask may have any name.
        is_own_folder = len(host.trail) <= len(place) and (place or self.one_mask)
        may_be_other = is_person(owner) or is_visit(owner) or (owner and file.role == LABEL)
        return host if not may_be_other or (is_own_folder and not is_visit(owner)) else None


def _runs(parts: Parts) -> Iterator[Parts]:
    return (parts[start:end] for end in range(len(parts) + 1) for start in range(end))


def _names_someone(name: str) -> bool:
    return has_digit(name) or is_visit(name)


def _fits(file: File, spelled: Parts, group: Group, is_unique: bool) -> bool:
    """Tell whether nothing in a path that holds a group's name speaks of another case."""
    name, own = file.name, set(group.key)
    last, *above = reversed(group.trail)
    needs_parent = is_visit(last) or (last.isdecimal() and not is_unique)
    if above and needs_parent and not set(words(above[0])) <= set(spelled):
        return file.role == LABEL and name.owner.casefold() == group.owner.casefold() != ""
    strange = [part for part in file.place if not set(words(part)) <= own]
    if any(is_visit(part) or is_person(part) for part in strange):
        return False
    extra = [word for word in words(name.owner) if word not in own]
    behind_role = bool(name.lead) and set(words(name.lead)) <= own
    return not is_visit("_".join(extra)) and (behind_role or not has_digit("".join(extra)))


def group_unnamed(strays: Sequence[File], groups: Sequence[Group]) -> list[Group]:
    """Group the scans that name no sequence and belong to no case that does.

    A file that is named for a patient, or has a mask of its name, is a case of its own. The
    others in a patient's folder are that patient's series.
    """
    # Where one name of a numbered series has a mask, or nnU-Net's first channel, all are cases'.
    telling = (file for file in strays if file.role == LABEL or file.name.text.endswith("_0000"))
    series = {skeleton(file.name.owner) for file in telling}

    def owner_of(file: File) -> str:
        owner, in_own_folder = file.name.owner, file.place and is_person(file.place[-1])
        is_case = skeleton(owner) in series or is_person(owner)
        return owner if file.name.exact or (is_case and not in_own_folder) else ""

    files = [
        file
        for place, files in by_place(strays).items()
        for file in files
        if file.role == UNNAMED
        and not has_word(vocab.ASIDE, key_of(place) + file.about[len(words(file.name.text)) :])
        and (owner_of(file) or is_patient_folder(place, groups))
    ]
    return group_by(files, owner_of)


def is_patient_folder(place: Parts, groups: Sequence[Group]) -> bool:
    """Tell whether a folder that holds no named scan is a patient's, like the cases' folders."""
    if not groups:
        return True
    if not place or has_word(vocab.ASIDE, key_of(place)):
        return False
    if any(map(is_person, place)):
        return True
    *above, name = place
    trails = (group.trail for group in groups if list(group.trail[: len(above)]) == above)
    beside = (trail[len(above)] for trail in trails if trail[len(above) :])
    return any(has_digit(name) or not has_digit(other) for other in beside)
