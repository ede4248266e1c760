"""Filling the pages' templates, which escape all text and embed their styles and scripts."""

import base64
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from glioseg import __version__
from glioseg.pipeline.files import readable
from glioseg.pipeline.reports.drawing import COLOURS, KEY, TINTS

_FOLDER = Path(__file__).parent


def rendered(template: str, **content: Any) -> Iterator[bytes]:
    """Yield a page piece by piece, so that a long one is never held whole."""
    for piece in _environment().get_template(template).generate(content):
        yield readable(piece).encode()


def formatted(name: str, value: float) -> str:
    """Write a figure to the digits that its name calls for: `WT mL`, `HD95 mm`, `Dice`."""
    name, sign = name.removesuffix(" difference"), "+" * name.endswith(" difference")
    if isinstance(value, int):
        return str(value)
    if name.endswith("mL") and 0 < value < 0.995:
        return f"{value:.2f}" if value >= 0.005 else f"{value:.3f}"
    return f"{value:{sign}z.{1 if name.endswith(('mL', 'mm')) else 3}f}"


def as_base64(content: bytes) -> str:
    """Return bytes as text that a page can hold."""
    return base64.b64encode(content).decode()


def url_part(name: str) -> str:
    """Return a case's name as it stands in a link, even if its bytes are not UTF-8."""
    return quote(name, safe="", errors="surrogateescape")


@cache
def _source(name: str) -> Markup:
    return Markup((_FOLDER / name).read_text("utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.globals |= {"source": _source, "formatted": formatted, "version": __version__}
    environment.globals |= {"colours": COLOURS, "key_titles": KEY, "tints": TINTS}
    environment.filters["url_part"] = url_part
    return environment
