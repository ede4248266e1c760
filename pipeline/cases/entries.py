"""One case from a datalist's entry, a table's row, or an item of the user's own dataset."""

import os
import re
import unicodedata
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.names import LABEL, UNNAMED, read_name, role_in
from glioseg.pipeline.files import as_file_name
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.nifti import is_image, read_header, stem
from glioseg.transforms.core.sequences import SEQUENCES, parse_sequence, sequence_in


def case_from_entry(entry: Any, base: Path, order: tuple[str, ...] = ()) -> Case:
    """Read `{"image": ..., "label": ...}` or `{"flair": ..., ...}`.

    Args:
        base: the folder that relative paths start from.
        order: the sequences of a list of images or of a stacked one, if the entry has none.
    """
    entry = _with_own_keys(entry if isinstance(entry, Mapping) else {"image": entry})
    listed, labels = _listed(entry.get("image")), _listed(entry.get("label"))
    if keyed := [name for name in SEQUENCES if entry.get(name)]:
        listed, entry = [entry[name] for name in keyed], {**entry, "sequences": keyed}
    if not listed or not all(isinstance(path, str | PathLike) for path in (*listed, *labels)):
        raise InputError("it gives no scan, or something that is not a path.")
    if len(labels) > 1:
        raise InputError("it gives several masks. Give one map of labels.")
    images = tuple(_located(path, base) for path in listed)
    declared = tuple(parse_sequence(str(name)) for name in _listed(entry.get("sequences")))

    def text(key: str) -> str:
        return "" if entry.get(key) is None else str(entry[key])

    return Case(
        as_file_name(text("id") or text("case")) or _id_from(images),
        images,
        _sequences(images, declared, order),
        _located(labels[0], base) if labels else None,
        parse_scheme(text("label_scheme")) if text("label_scheme") else None,
        text("patient") or text("subject") or None,
        text("grade") or None,
        dicom=tuple(tuple(_located(p, base) for p in own) for own in _listed(entry.get("dicom"))),
        notes=text("notes"),
        dataset=text("dataset"),
        declared_visit=text("visit") or None,
        warnings=text("warnings"),
    )


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _with_own_keys(entry: Mapping[Any, Any]) -> dict[Any, Any]:
    """Let keys such as `T1c` and `seg` stand for `t1ce` and `label`, where they give an image."""
    roles = {
        key: role_in(str(key))[0]
        for key, value in entry.items()
        if isinstance(value, str | PathLike) and is_image(str(value).strip())
    }
    own = dict(entry)
    for role in (*SEQUENCES, LABEL):
        keys = [key for key in roles if roles[key] == role]
        if len(keys) > 1 and not entry.get(role):
            raise InputError(f"both {keys[0]} and {keys[1]} could be its {role}. Keep one.")
        own[role] = entry.get(role) or (entry[keys[0]] if keys else None)
    return own


def _located(path: str | PathLike[str], base: Path) -> Path:
    text = as_file_name(os.fspath(path)).replace("\\", "/")
    if "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    # macOS spells accents one way in file names, and spreadsheets another.
    spellings = [text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))]
    text = next((each for each in spellings if os.path.lexists(base / each)), text)
    # Unlike Path's, this leaves `~nobody` as it is, to be reported as a file that is missing.
    return Path(os.path.abspath(base.resolve() / os.path.expanduser(text)))  # noqa: PTH111


def _id_from(images: tuple[Path, ...]) -> str:
    owners = [_owner(image) for image in images]
    one_folder = len({image.parent for image in images}) == 1
    return images[0].parent.name if len(set(owners)) > 1 and one_folder else owners[0]


def _owner(image: Path) -> str:
    name = read_name(stem(image))
    if name.role == UNNAMED:
        return re.sub(r"_000\d$", "", name.text)
    return name.literal if name.owner else image.parent.name


def _sequences(
    images: tuple[Path, ...], declared: tuple[str, ...], order: tuple[str, ...]
) -> tuple[str, ...]:
    if declared and len(images) in (1, len(declared)):
        return declared
    spelled = tuple(sequence_in(stem(path)) or "" for path in images)
    may_be_stacked = len(images) == 1 and len(order) > 1
    if may_be_stacked and (not spelled[0] or read_header(images[0]).volumes > 1):
        return order
    if len(order) == len(images) and set(order) & set(SEQUENCES):
        for path, name, expected in zip(images, spelled, order, strict=True):
            if name not in ("", expected):
                raise InputError(f"`modality` says that {path.name} is {expected}. Correct one.")
        return order
    if all(spelled) and len(set(spelled)) == len(spelled):
        return spelled
    raise InputError(
        f"nothing says which sequences are in {', '.join(path.name for path in images)}. "
        'Declare their order in the datalist, as in "modality": {"0": "FLAIR", "1": "T1"}.'
    )
