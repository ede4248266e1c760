"""Following the references in a raw config, which is plain dictionaries, lists and text."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

SECTIONS = ("train", "validate")
_REFERENCE = re.compile(r"[@%](\w+(?:(?:::|#)\w+)*)")


def is_code(text: str) -> bool:
    """Tell whether MONAI takes this text for an expression, a reference or a macro."""
    return text.startswith(("$", "@", "%"))


def map_text(raw: Any, change: Callable[[str], Any]) -> Any:
    """Return a copy of a piece of config, with each text in it changed. Objects are shared."""
    if isinstance(raw, dict):
        return {key: map_text(value, change) for key, value in raw.items()}
    if isinstance(raw, list):
        return [map_text(value, change) for value in raw]
    return change(raw) if isinstance(raw, str) else raw


def look_up(raw: Any, id_: str, default: Any = None) -> Any:
    """Return the entry with an id such as `train::dataset::data`, or else the default."""
    try:
        for key in id_.split("::"):
            raw = raw[int(key)] if isinstance(raw, list) else raw[key]
    except KeyError, IndexError, TypeError, ValueError:
        return default
    return raw


def overridden(raw: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy with these entries set. A KeyError names an id whose parent is missing."""
    result = map_text(dict(raw), str)
    for id_, value in changes.items():
        path, _, key = id_.replace("#", "::").rpartition("::")
        parent = look_up(result, path) if path else result
        if isinstance(parent, dict):
            parent[key] = map_text(value, str)
        elif isinstance(parent, list) and key.isdigit() and int(key) < len(parent):
            parent[int(key)] = map_text(value, str)
        else:
            raise KeyError(id_)
    return result


def entries(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Return the top-level entries, with those of `train` and `validate` under their full ids."""
    flat: dict[str, Any] = {}
    for id_, value in raw.items():
        is_section = id_ in SECTIONS and isinstance(value, dict)
        flat |= {f"{id_}::{key}": v for key, v in value.items()} if is_section else {id_: value}
    return flat


def entry_of(id_: str) -> str:
    """Return the id, among those of `entries`, that a deeper id lies in."""
    keys = id_.split("::")
    return "::".join(keys[: 2 if keys[0] in SECTIONS else 1])


def references(raw: Any) -> list[str]:
    """Return the ids that a piece of config refers to."""
    found: list[str] = []
    map_text(raw, lambda text: found.extend(_REFERENCE.findall(text) if is_code(text) else ()))
    return [id_.replace("#", "::") for id_ in found]


def with_references(raw: Any, rename: Callable[[str], str]) -> Any:
    """Return a copy of a piece of config, in which each id that it refers to is renamed."""

    def renamed(match: re.Match[str]) -> str:
        return match[0][0] + rename(match[1].replace("#", "::"))

    return map_text(raw, lambda text: _REFERENCE.sub(renamed, text) if is_code(text) else text)


def reachable(raw: Mapping[str, Any], ids: Iterable[str]) -> dict[str, Any]:
    """Return the entries with these ids, and all that they refer to, directly or not."""
    found, waiting, missing = {}, list(ids), object()
    while waiting:
        id_ = waiting.pop()
        if id_ not in found and (value := look_up(raw, id_, missing)) is not missing:
            found[id_] = value
            waiting += references(value)
    return found


def origin(raw: Mapping[str, Any], id_: str) -> str:
    """Follow entries that are nothing but a reference, and return the id at which they end."""
    seen = set()
    while isinstance(value := look_up(raw, id_), str) and id_ not in seen:
        if not _REFERENCE.fullmatch(value):
            break
        seen.add(id_)
        id_ = references(value)[0]
    return id_
