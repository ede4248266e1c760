"""The part of a training config that makes the model, in the terms of an inference config."""

from collections.abc import Mapping
from typing import Any

from glioseg.pipeline.bundle.references import SECTIONS, look_up, origin, reachable, with_references

# Each id of an inference config, and the id of a training config that validation really uses.
_SOURCES = {
    "network_def": "network_def",
    "preprocessing": "validate::dataset::transform",
    "inferer": "validate::evaluator::inferer",
}
_WITHOUT_RANDOM = "glioseg.without_random"


def model_entries(train: Mapping[str, Any]) -> dict[str, Any]:
    """Return `network_def`, `preprocessing` and `inferer` as validation uses them.

    All that they refer to comes with them, under top-level ids, so that the result can be laid
    over an inference config.
    """
    roots = {name: _source(train, name) for name in _SOURCES}
    names = {source: name for name, source in roots.items()}
    wrapped = not _is_own_recipe(look_up(train, roots["preprocessing"]))
    if wrapped:
        del names[roots["preprocessing"]]

    def renamed(id_: str) -> str:
        if id_ in names:
            return names[id_]
        flat = id_.replace("::", "_")
        return f"base_{flat}" if flat in (*_SOURCES, *SECTIONS, "network", "dataset") else flat

    found = reachable(train, roots.values())
    entries = {renamed(id_): with_references(value, renamed) for id_, value in found.items()}
    if wrapped:
        transform = f"@{renamed(roots['preprocessing'])}"
        entries["preprocessing"] = {"_target_": _WITHOUT_RANDOM, "transform": transform}
    return entries


def _source(train: Mapping[str, Any], name: str) -> str:
    id_ = origin(train, _SOURCES[name] if look_up(train, _SOURCES[name]) else name)
    is_wrapper = look_up(train, f"{id_}::_target_") == _WITHOUT_RANDOM
    return origin(train, f"{id_}::transform") if is_wrapper else id_


def _is_own_recipe(definition: Any) -> bool:
    """Tell whether this is one of our preprocessings, which are fixed and need no label."""
    target = look_up(definition, "_target_", "")
    return target.startswith("glioseg.") and target.endswith("_preprocessing")
