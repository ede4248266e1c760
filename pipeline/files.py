"""Claiming a folder, writing files so that none is ever half there, and reading them back."""

import csv
import hashlib
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from itertools import islice, product
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from glioseg.transforms.core.errors import InputError

FORMAT_VERSION = 2  # of manifests, run folders, checkpoints and output folders
RECORDS = ".cases"  # in a folder of masks: what each one was made from
PROBABILITIES, SCANS = "probabilities", "scans"  # the other folders in one
LOCK_NAME = ".lock"
SHIPPED = Path(str(files("glioseg.bundles"))).resolve()
_PARTIAL = ".partial"
_HEADER_WITHIN_LINES = 20
_MAX_HEADER_CHARACTERS = 100_000


def absolute_path(path: str | os.PathLike[str]) -> Path:
    """Return a user's path from the root, with `~` expanded and links left as they are."""
    return Path(os.path.abspath(Path(path).expanduser()))


def as_file_name(text: str) -> str:
    """Return a table's text as Python spells that file name, which differs in an ASCII locale."""
    is_ascii = sys.getfilesystemencoding() == "ascii"
    return os.fsdecode(text.encode(errors="surrogateescape")) if is_ascii else text


def readable(text: str) -> str:
    """Return text that UTF-8 can hold, whatever the locale made of the file names in it."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def write_bytes(path: Path, content: bytes | memoryview | Iterator[bytes]) -> None:
    """Write under a hidden name, and give the file its own only once it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".glioseg-{uuid4().hex}{_PARTIAL}")
    try:
        with partial.open("wb") as stream:
            stream.writelines(content if isinstance(content, Iterator) else [content])
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write JSON whole or not at all; what it has no type for becomes text."""
    write_bytes(path, (json.dumps(content, indent=2, default=str) + "\n").encode())


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    """Write JSON that later releases must be able to read."""
    write_json(path, {"format_version": FORMAT_VERSION, **content})


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> None:
    """Write a table as `csv_bytes` encodes it."""
    write_bytes(path, csv_bytes(rows, columns))


def csv_bytes(rows: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> bytes:
    """Return a table in which no text can be taken for a spreadsheet formula."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    return readable(text.getvalue()).encode()


def read_csv(path: Path, is_title: Callable[[str], object]) -> list[tuple[int, list[str]]]:
    """Read a table as spreadsheets save it: with any usual delimiter, and titles above it.

    Args:
        is_title: tells whether a cell is one of the column titles that the caller expects.

    Returns:
        The line number and the cells of each row, from the row with most such titles on; or
        nothing, if no row has one.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    top = text.split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES]

    def titles(choice: tuple[int, str]) -> int:
        line, delimiter = top[choice[0]][:_MAX_HEADER_CHARACTERS], choice[1]
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return sum(bool(is_title(cell.strip())) for cell in cells)

    above, delimiter = header = max(product(range(len(top)), ",;\t|"), key=titles)
    if not titles(header):
        return []
    lines = islice(io.StringIO(text), above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], above + 1
    try:
        for cells in reader:
            # A cell may span lines, but then its quotes come in pairs.
            if reader.line_num + above > line and text.count('"') % 2:
                raise csv.Error
            rows.append((line, [cell.strip() for cell in cells]))
            line = above + reader.line_num + 1
    except csv.Error:
        raise InputError(f'{path} line {line} opens a quote (") and never closes it.') from None
    return rows


def _as_text(value: Any) -> Any:
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def read_json(path: Path) -> Any:
    """Read JSON. A syntax error, or the format of a later release, is an InputError."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if isinstance(content, dict):
        require_known_format(content, path)
    return content


def require_known_format(content: Mapping[str, Any], path: Path) -> None:
    """Refuse what a later release stored. Each format's own reader migrates older versions."""
    if content.get("format_version", 1) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {content['format_version']}, and this glioseg reads "
            f"versions up to {FORMAT_VERSION}. Upgrade glioseg."
        )


def digest(*parts: Any) -> str:
    """Return the SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def claimed(
    folder: Path,
    record: str | Path,
    writes: Iterable[str],
    conflict: Callable[[dict[str, Any]], str | None] | None = None,
) -> Iterator[dict[str, Any] | None]:
    """Be the only writer of an output folder in which no one's work would be replaced.

    Args:
        folder: is created if need be, and locked until the block ends.
        record: the JSON file, or the sub-folder, that this kind of job leaves in its folder.
        writes: glob patterns of what the job writes. In a folder without the record, a match is
            someone else's work.
        conflict: is given an earlier record, and says what the folder holds if that is another
            job's, as in "a different run". It returns None if this job may go on there.

    Yields:
        The earlier record (empty if it is a sub-folder), or None for a new folder.
    """
    if folder.resolve().is_relative_to(SHIPPED):
        raise InputError(f"{folder} lies among the shipped bundles. Choose another output folder.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Choose a folder for the output.")
    with locked(folder):
        if (path := folder / record).exists():
            earlier = {} if path.is_dir() else read_json(path)
            if not isinstance(earlier, dict):
                raise InputError(f"{folder} already holds {record}. Choose another folder.")
            if conflict and (held := conflict(earlier)):
                raise InputError(f"{folder} holds {held}. Choose another folder.")
            yield earlier
        elif taken := sorted(path for pattern in writes for path in folder.glob(pattern)):
            name = taken[0].relative_to(folder)
            raise InputError(f"{folder} already holds {name}. Choose another folder.")
        else:
            yield None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder. The lock dies with its process, so it is never stale."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing {folder}. Wait, or choose another.") from None
    try:
        # A folder inside with a lock of its own belongs to another run.
        for own in (folder, *(sub for sub in folder.glob("*/") if not (sub / LOCK_NAME).exists())):
            for leftover in own.glob(f".glioseg-*{_PARTIAL}"):
                leftover.unlink()
        yield
    finally:
        lock.release()
