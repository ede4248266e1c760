"""report.html: one self-contained page. The template escapes all text."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from PIL import Image

from glioseg import __version__
from glioseg.pipeline.cases.case import Problem
from glioseg.pipeline.files import write_bytes
from glioseg.pipeline.reports.pictures import COLOURS
from glioseg.transforms.core.sequences import TITLES


@dataclass(frozen=True)
class Entry:
    """One case: a row of the table, and a section with its WebP pictures."""

    case: str
    figures: Mapping[str, float]
    sequences: Sequence[str]
    warnings: Sequence[str]
    pictures: Sequence[bytes | Path]  # a path is read only as the page is written
    details: Sequence[str] = ()


def write_report(
    path: Path,
    title: str,
    notes: Sequence[str],
    entries: Sequence[Entry],
    failures: Sequence[Problem],
    tables: Mapping[str, Sequence[Sequence[str]]] | None = None,
) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    environment.filters["embedded"] = _embedded
    page = environment.get_template("report.html").generate(
        title=title,
        notes=notes,
        entries=entries,
        failures=failures,
        tables=tables or {},
        columns=list({column: None for entry in entries for column in entry.figures}),
        colours=COLOURS,
        titles=TITLES,
        version=__version__,
    )
    write_bytes(path, (piece.encode(errors="backslashreplace") for piece in page))


def _embedded(picture: bytes | Path) -> dict[str, Any]:
    """Return an img element's attributes. With its size known, the page lays out undecoded."""
    picture = picture.read_bytes() if isinstance(picture, Path) else picture
    width, height = Image.open(io.BytesIO(picture)).size
    source = f"data:image/webp;base64,{base64.b64encode(picture).decode()}"
    return {"width": width, "height": height, "src": source}
