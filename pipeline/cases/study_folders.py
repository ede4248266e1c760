"""What the folders of DICOM studies say: whose each is, and which are parts of one visit."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from os.path import commonpath
from pathlib import Path
from typing import TYPE_CHECKING

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.folders import Parts
from glioseg.pipeline.cases.grouping import key_of, shared_length
from glioseg.pipeline.cases.names import UNNAMED, describes_scan, read_name
from glioseg.pipeline.cases.visits import is_visit
from glioseg.transforms.core.sequences import words

if TYPE_CHECKING:
    from glioseg.pipeline.dicom.series import Study

_UID = r"[12](\.\d+){5,}"


def joined_by_visit(studies: Sequence[Study], root: Path) -> list[Study]:
    """Join the studies of one visit, to whose series an anonymiser gave different study UIDs.

    Headers alone can't show this, since an anonymiser may also give everyone one id and one date.
    So the folders must agree too, in all but what names a series.
    """
    visits = defaultdict(list)
    for study in studies:
        visits[study.patient_and_date, key_of(_trail(study, root))].append(study)
    return [
        parts[0]._replace(series={path: s for part in parts for path, s in part.series.items()})
        for parts in visits.values()
    ]


def case_ids(studies: Sequence[Study], root: Path) -> list[str]:
    """Name each study for its folder. Where several share one, their series' folders tell whose."""
    names = ["_".join(_folder(study, root)) or root.name for study in studies]
    uses = Counter(names)
    return [
        name if uses[name] == 1 else "_".join(_trail(study, root)) or name
        for name, study in zip(names, studies, strict=True)
    ]


def owner_trail(study: Study, root: Path) -> Parts:
    """Return the folders under the root from which a study's patient and visit are to be read."""
    folder = _folder(study, root)
    # A number that holds a whole case is a patient's or a visit's, even if it is the series' too.
    return _telling(folder) if folder and folder[-1].isdecimal() else _trail(study, root)


def _folder(study: Study, root: Path) -> Parts:
    return Path(commonpath([path.parent for path in study.series])).relative_to(root).parts


def _trail(study: Study, root: Path) -> Parts:
    """Return the folders that a study's files share, once those of its series are left out."""
    places = {(path.parent, series.number) for path, series in study.series.items()}
    # A folder that holds several series is named for none, even if it is called `t1`.
    shared = _folder(study, root) if len(set(study.series.values())) > 1 else ()
    rests = sorted(
        _without_series(folder.relative_to(root).parts[len(shared) :], number)
        for folder, number in places
    )
    parts = _telling((*shared, *rests[0][: shared_length(rests)]))
    return tuple(name for name, _ in groupby(parts))  # p1/p1_flair says p1 once


def _without_series(parts: Parts, number: str) -> Parts:
    """Take out the innermost folder that names a series, but keep the `p1` of `p1_flair`."""
    for depth in reversed(range(len(parts))):
        name = read_name(parts[depth])
        rest = words(name.owner)
        is_numbered = bool(rest) and all(map(str.isdecimal, rest)) and rest[0].lstrip("0") == number
        is_series = vocab.is_word(f"{vocab.SERIES}|{_UID}", name.text.lower())
        if is_series or name.role != UNNAMED or is_numbered:
            owner = [] if is_series or is_numbered or not name.owner else [name.owner]
            return (*parts[:depth], *owner, *parts[depth + 1 :])
    return parts


def _telling(parts: Parts) -> Parts:
    """Leave out folders such as `dicom`, which say nothing of whose a study is."""
    return tuple(
        part
        for part in parts
        if is_visit(part) or vocab.are_initials(part) or not all(map(describes_scan, words(part)))
    )
