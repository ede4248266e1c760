"""report.html: one self-contained overview of many cases, with links to their viewers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import PassedOver, Problem
from glioseg.pipeline.files import write_bytes
from glioseg.pipeline.reports.drawing import KEY
from glioseg.pipeline.reports.sheet import PLANES, describe
from glioseg.pipeline.reports.templates import as_base64, rendered
from glioseg.pipeline.reports.view import Figures
from glioseg.pipeline.reports.viewer import VIEWERS, viewer_path
from glioseg.pipeline.reports.visits import VisitPlot
from glioseg.transforms.core.sequences import TITLES


@dataclass(frozen=True)
class Entry:
    """One case: a row of the table, and a section with its pictures.

    Attributes:
        figures: the row's numbers, by column.
        pictures: WebP, from `pictures.py`. A path is read only as the page is written.
        details: sentences for the section.
        tables: the section's figures by region, under a title where there are several.
        flagged: the columns whose figures should catch the eye.
    """

    case: str
    figures: Mapping[str, float]
    sequences: Sequence[str]
    warnings: Sequence[str]
    pictures: Sequence[bytes | Path]
    details: Sequence[str] = ()
    tables: Mapping[str, Figures] = field(default_factory=dict)
    flagged: Sequence[str] = ()


def write_report(
    path: Path,
    title: str,
    notes: Sequence[str],
    entries: Sequence[Entry],
    failures: Sequence[Problem],
    tables: Mapping[str, Sequence[Sequence[str]]] | None = None,
    *,
    passed_over: Iterable[PassedOver] = (),
    terms: Mapping[str, str] | None = None,
    plots: Sequence[VisitPlot] = (),
) -> None:
    """Write the overview. It links to the viewers that are beside it already.

    Args:
        notes: paragraphs for the top. One that starts with "Warning" stands out.
        entries: in the order that the page opens with.
        tables: rows of text under a row of titles, by caption.
        terms: what the columns mean.
    """
    files = defaultdict(list)
    for file, reason in passed_over:
        files[reason].append(file)
    pictures = {entry.case: [describe(_read(p)) for p in entry.pictures] for entry in entries}
    described = [picture for each in pictures.values() for picture in each]
    used = {name for picture in described for name in picture["key"]}
    sequences = {e.case: ", ".join(TITLES.get(name, name) for name in e.sequences) for e in entries}
    content: dict[str, Any] = {
        "title": title,
        "notes": notes,
        "entries": entries,
        "failures": failures,
        "passed_over": files,
        "tables": tables or {},
        "terms": terms or {},
        "plots": plots,
        "columns": _columns(entries),
        "sequences": sequences,
        "pictures": pictures,
        "key": [name for name in KEY if name in used],
        "has_planes": any(PLANES[0] in picture["caption"] for picture in described),
        "viewers": VIEWERS,
        "viewed": {e.case for e in entries if viewer_path(path.parent, e.case).exists()},
        "embedded": lambda picture: as_base64(_read(picture)),
    }
    write_bytes(path, rendered("report.html", **content))


def _read(picture: bytes | Path) -> bytes:
    return picture.read_bytes() if isinstance(picture, Path) else picture


def _columns(entries: Sequence[Entry]) -> list[str]:
    """Return every figure's name, in the order of the entry that has most."""
    fullest_first = sorted(entries, key=lambda entry: -len(entry.figures))
    return list({column: None for entry in fullest_first for column in entry.figures})
