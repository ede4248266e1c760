"""Writing a table again without losing what its reader has added to it."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

from glioseg.pipeline.files import file_digest, read_csv, write_bytes, write_csv
from glioseg.pipeline.measuring.tables import COLUMNS
from glioseg.pipeline.progress import log
from glioseg.transforms.core.errors import InputError

EARLIER_TABLES = "earlier_tables"

_CENTRE = ("centre_x_mm", "centre_y_mm", "centre_z_mm")
_SAME_LESION_MM = 5  # lesions are numbered by size, so a number may pass to another


def rewrite_table(
    path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str], own_sha256: str | None
) -> str:
    """Write a table, with the columns that someone added to the one that is there.

    A table that may hold anything else of theirs is first copied to `earlier_tables/`.

    Args:
        own_sha256: that of the table as it was last written.

    Returns:
        The new file's SHA-256.
    """
    noted, added = [dict(row) for row in rows], []
    if path.exists():
        try:
            own = {*columns, *COLUMNS.get(path.stem, ())}
            earlier = _read_rows(path, own)
            added = list({title: None for row in earlier for title in row if title not in own})
            all_placed = _carry_over(earlier, noted, added)
        except InputError as error:
            log.warning("%s Any notes in it can't be carried over.", error)
            all_placed = False
        if not all_placed or file_digest(path) != own_sha256:
            keep_copy(path)
    write_csv(path, noted, [*columns, *added])
    return file_digest(path)


def _read_rows(path: Path, columns: Container[str]) -> list[dict[str, str]]:
    """Return rows by title. A cell under no title, or under a second like one, gets its own."""
    lines = [cells for _, cells in read_csv(path, lambda cell: cell.lower() in columns)]
    titles: list[str] = []
    for number, (title, *cells) in enumerate(zip_longest(*lines, fillvalue=""), 1):
        title = title.lower() if title.lower() in columns else title
        unnamed = title in titles or (not title and any(cells))
        titles.append(
            f"{title or 'column'}_{number}" if unnamed and title + "".join(cells) else title
        )
    return [{t: cell for t, cell in zip(titles, row, strict=False) if t} for row in lines[1:]]


def _carry_over(
    earlier: Sequence[Mapping[str, str]], rows: Sequence[dict[str, Any]], added: Sequence[str]
) -> bool:
    """Put the added cells into `rows`, and tell whether each one found its row."""
    by_case = defaultdict(list)
    for row in rows:
        by_case[_value(row["case"])].append(row)
    all_placed = True
    for old in earlier:
        if not (notes := {title: _as_written(old[title]) for title in added if old.get(title)}):
            continue
        case = old.get("case", "").removeprefix("'")
        alike = [row for row in by_case[_value(case)] if _same_place(old, row)]
        matches = [row for row in alike if row["case"] == case] or alike
        if len(matches) == 1:
            matches[0].update(notes)
        else:
            all_placed = False
    return all_placed


def _same_place(old: Mapping[str, str], row: Mapping[str, Any]) -> bool:
    if "lesion" not in row:
        return True
    centre = [value for key in _CENTRE if isinstance(value := _value(old.get(key, "")), float)]
    return len(centre) == 3 and math.dist(centre, [row[key] for key in _CENTRE]) < _SAME_LESION_MM


def _value(cell: str) -> float | str:
    """Read a cell as a spreadsheet does, to which 007 is 7, and 1,5 may be 1.5."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return cell


def _as_written(cell: str) -> float | str:
    """A negative number stays a number: as text, it would be guarded like a formula."""
    return _value(cell) if cell.startswith("-") else cell


def keep_copy(path: Path) -> None:
    """Copy a table that is about to be replaced to `earlier_tables/`, and say so."""
    names = (path.parent / EARLIER_TABLES / f"{path.stem}_{n}{path.suffix}" for n in count(1))
    copy = next(name for name in names if not name.exists())
    write_bytes(copy, path.read_bytes())
    log.warning("%s may hold your own changes, so a copy is kept as %s", path.name, copy)
