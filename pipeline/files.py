"""Writing files so that none is ever half there, and reading back the stored formats."""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from glioseg.transforms.core.errors import InputError

FORMAT_VERSION = 1  # of manifests, run folders, checkpoints and output folders
RECORDS = ".cases"  # in a folder of masks: what each one was made from
LOCK_NAME = ".lock"
_PARTIAL = ".partial"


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
    write_bytes(path, (json.dumps(content, indent=2, default=str) + "\n").encode())


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    """Write JSON that later releases must be able to read."""
    write_json(path, {"format_version": FORMAT_VERSION, **content})


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> None:
    """Write a table in which no text can be taken for a spreadsheet formula."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    write_bytes(path, text.getvalue().encode(errors="backslashreplace"))


def _as_text(value: Any) -> Any:
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def read_json(path: Path) -> Any:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if isinstance(content, dict):
        require_known_format(content, path)
    return content


def require_known_format(content: Mapping[str, Any], path: Path) -> None:
    if content.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {content['format_version']}, and this glioseg reads "
            f"version {FORMAT_VERSION}. Upgrade glioseg."
        )


def digest(*parts: Any) -> str:
    """Return the SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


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
