"""What a file's folders add to its name: whose it is, or what it holds."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.contents import ANATOMY, TUMOUR, content_of
from glioseg.pipeline.cases.names import (
    LABEL,
    UNNAMED,
    Name,
    describes_mask,
    read_name,
)
from glioseg.pipeline.cases.neighbours import read_names
from glioseg.pipeline.cases.visits import is_person, visit_span
from glioseg.pipeline.cases.vocabulary import has_digit, has_word, is_word, skeleton
from glioseg.transforms.core.nifti import stem
from glioseg.transforms.core.sequences import SEQUENCES, is_acquisition_word, words

MOST_SERIES = 12  # of unnamed scans in one case; more are taken for several patients'

Parts = tuple[str, ...]


@dataclass(frozen=True)
class File:
    """An image file, with what its whole path says.

    Attributes:
        name: its own or, where that says nothing, that of the folder which stands for it.
        place: the folders under the root that may say whose it is.
        home: all its folders under the root, down to any that stands for a sequence.
        about: the words of its name and of the folders that only describe it.
    """

    path: Path
    name: Name
    place: Parts = ()
    home: Parts = ()
    about: Parts = ()

    @property
    def role(self) -> str:
        return self.name.role

    @property
    def is_scan(self) -> bool:
        return self.role in SEQUENCES

    def with_role(self, role: str) -> File:
        return replace(self, name=replace(self.name, role=role, remark=""))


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


def read_paths(paths: Sequence[Path], root: Path) -> list[File]:
    """Read the paths of all image files under a root, each in the light of the others."""
    tree = _Tree(paths, root)
    return [tree.file(path) for path in paths]


class _Tree:
    """The names of the files under each folder, which tell what that folder stands for."""

    def __init__(self, paths: Sequence[Path], root: Path) -> None:
        self.folders = {path: path.parent.parts[len(root.parts) :] for path in paths}
        stems = defaultdict(list)
        for path, folder in self.folders.items():
            stems[folder].append(stem(path))
        self.names = {folder: read_names(texts) for folder, texts in stems.items()}
        self.roles: dict[Parts, Counter[str]] = defaultdict(Counter)
        for folder, names in self.names.items():
            for depth in range(len(folder) + 1):
                self.roles[folder[:depth]].update(name.role for name in names.values())
        self._series = cache(self._read_series)
        self._series_roles = cache(self._read_series_roles)
        self._only_describes = cache(self._read_only_describes)

    @cached_property
    def children(self) -> dict[Parts, list[Parts]]:
        children = defaultdict(list)
        for folder in filter(None, self.roles):
            children[folder[:-1]].append(folder)
        return children

    def file(self, path: Path) -> File:
        folder = self.folders[path]
        name, home = self.names[folder][stem(path)], folder
        if path.name.lower().endswith(".seg.nrrd") and name.role != LABEL:
            name = replace(read_name(f"{name.text}_seg"), role=LABEL)
        place: list[str] = []
        about = words(name.text)
        for depth in range(len(folder), 0, -1):
            part = folder[depth - 1]
            if series := self._series(folder[:depth]) or self._wrapper(folder[:depth]):
                name = _named_by_folder(name, series, is_alone=not place)
                home = home if place else folder[: depth - 1]
            elif not self._only_describes(folder[:depth]):
                place.insert(0, part)
                continue
            about += words(part)
        file = File(path, name, tuple(place), home, tuple(about))
        return file.with_role(LABEL) if self._is_mask_named_as_scan(file) else file

    def _sequences(self, folder: Parts) -> set[str]:
        return set(self.roles[folder]) & set(SEQUENCES)

    def _read_series(self, folder: Parts) -> Name | None:
        """Return a folder's name if it says what its files hold, and their names agree."""
        name = read_name(stem(Path(folder[-1])))
        agreeing = {"t1", "t1ce"} if name.role in ("t1", "t1ce") else {name.role}
        held = self._sequences(folder)
        return name if name.role != UNNAMED and held <= agreeing and len(held) < 2 else None

    def _read_series_roles(self, parent: Parts) -> set[str]:
        return {series.role for each in self.children[parent] if (series := self._series(each))}

    def _wrapper(self, folder: Parts) -> Name | None:
        """Return the name of a folder that holds one unnamed series among its case's others."""
        siblings = self.children[folder[:-1]]
        if self.roles[folder] != {UNNAMED: 1} or is_person(folder[-1]):
            return None
        named = self._series_roles(folder[:-1])
        numbered = folder[-1].isdecimal() or is_word(vocab.SERIES, folder[-1].lower())
        among_numbers = numbered and len(siblings) <= MOST_SERIES
        return read_name(folder[-1]) if len(named & set(SEQUENCES)) > 1 or among_numbers else None

    def _read_only_describes(self, folder: Parts) -> bool:
        """Tell whether a folder is such as `nifti`, or one of a tool's inside a case's own."""
        name, parts = folder[-1], words(folder[-1])
        if folder[-2:-1] == ("derivatives",) and not is_person(name):  # a pipeline, in BIDS
            return True
        if vocab.are_initials(name):
            return False
        known = [is_word(vocab.DESCRIBING, word) or is_acquisition_word(word) for word in parts]
        if all(known) and has_digit(name):  # N4 may be a correction, but not beside N1 and N2
            siblings = [skeleton(each[-1]) for each in self.children[folder[:-1]]]
            return siblings.count(skeleton(name)) < 2
        if all(known) or (has_word(vocab.MASK, parts) and all(map(describes_mask, parts))):
            return True
        beside_scans = any(n.role in SEQUENCES for n in self.names.get(folder[:-1], {}).values())
        is_made = has_word(f"{vocab.MASK}|{vocab.PROCESSED}|{vocab.STRIPPED}", parts)
        return beside_scans and is_made and not has_digit(name) and not visit_span(name)

    def _is_mask_named_as_scan(self, file: File) -> bool:
        """Look into `masks/p1_flair` and `p1_flair_roi`, which their names leave in doubt."""
        if not file.is_scan:
            return False
        folder = self.folders[file.path]
        among_masks = has_word(vocab.MASK, words("".join(folder[-1:]))) and any(
            self.roles[()][role] > self.roles[folder][role] for role in SEQUENCES
        )
        own = set(words(file.name.text)) - set(words(file.name.owner))
        doubtful = among_masks or has_word(vocab.TUMOUR, own)
        return doubtful and content_of(file.path) in (TUMOUR, ANATOMY)


def _named_by_folder(name: Name, folder: Name, is_alone: bool) -> Name:
    """Let a series' folder give what a name lacks. `is_alone`: no folder between says whose."""
    if is_alone and (folder.exact or not name.owner) and folder.role in (name.role, UNNAMED):
        return replace(folder, role=name.role, remark=name.remark)
    if name.role == UNNAMED or (name.role, folder.role) == ("t1", "t1ce"):
        own = folder if is_alone and (folder.exact or not name.owner) else name
        return replace(own, role=folder.role, remark=folder.remark)
    return name
