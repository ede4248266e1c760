"""Checking what users give for the settings at the top of the configs."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from glioseg.pipeline.bundle.references import is_code
from glioseg.pipeline.files import absolute_path
from glioseg.pipeline.model_folders import find_bundle
from glioseg.transforms.core.errors import InputError, suggestion

_PATHS = (
    *("bundle_root", "dataset_dir", "output_dir"),
    *("cache_dir", "init_from", "masks", "template"),
)
_PATH_LISTS = ("ensemble", "tumour_free")
_FLAGS = ("report", "save_probabilities", "save_scans")


def typed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values with each setting in its proper type; other ids pass as they are."""
    result, others = dict(values), {}
    for name, value in values.items():
        if name in _PATH_LISTS or (name == "dataset_dir" and isinstance(value, list)):
            result[name] = [_path(name, path) for path in _listed(value)]
        elif name in _PATHS:
            optional = name not in ("bundle_root", "output_dir")
            result[name] = None if optional and value is None else _path(name, value)
        elif not (name in ("cases", "device") or (name in _FLAGS and isinstance(value, bool))):
            others[name] = value
    if others:  # pydantic is slow to import, and most commands give only paths and flags
        from glioseg.pipeline.bundle.setting_types import validated

        result |= validated(others)
    return result


def data_settings(data: Any, start_from: str | os.PathLike[str] | None) -> dict[str, Any]:
    """Return `dataset_dir` and `init_from` for a call that trains on one data set or several."""
    roots = list(data) if isinstance(data, list | tuple) else [data]
    start = {"init_from": find_bundle(start_from)} if start_from else {}
    return {"dataset_dir": roots[0] if len(roots) == 1 else roots} | start


def require_known(names: Collection[str], known: Collection[str]) -> None:
    """Refuse each name that is not among the known ids, and offer the nearest."""
    if unknown := [name for name in names if name not in known]:
        offered = list(dict.fromkeys(known))
        lines = (f"There is no setting {n!r} here. {suggestion(n, offered)}" for n in unknown)
        raise InputError("\n".join(lines))


def _listed(value: Any) -> Iterable[Any]:
    """Split text such as `a,b` or `[a,b]`, unless it is one path that exists."""
    if isinstance(value, str) and not absolute_path(value).exists():
        return value.strip("[]").split(",")
    return value if isinstance(value, list | tuple) else [value]


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(
            f"The setting {name} can't be {value!r}: expected a path. Write one that looks like "
            "a number or list as ./NAME."
        )
    text = os.fspath(value)
    return str(absolute_path(text)) if is_code(text) or text.startswith("~") else text
