"""A bundle's config with its overlays and overrides, checked before anything is built from it.

Neither MONAI nor torch is imported until a component or an overlay needs them.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glioseg.pipeline.bundle.references import (
    entries,
    entry_of,
    is_code,
    look_up,
    map_text,
    overridden,
    reachable,
    references,
)
from glioseg.pipeline.bundle.settings import require_known, typed
from glioseg.pipeline.bundle.upgrade import upgraded
from glioseg.pipeline.files import SHIPPED, read_json
from glioseg.transforms.core.errors import InputError, unwrapped

if TYPE_CHECKING:
    from monai.bundle import ConfigParser

JOB_FILES = {
    "train": ["train.json"],
    "evaluate": ["train.json", "evaluate.json"],
    "inference": ["inference.json"],
}
# What MONAI's workflows, experiment tracking and federated learning add to a config.
MONAI_IDS = (
    *("_desc_", "imports", "initialize", "finalize", "run_name", "save_execute_config"),
    *("is_not_rank0", "tracking_uri", "experiment_name", "trainer", "validator", "evaluator"),
)
_MISSING = object()


class Config:
    """Builds a config's components by id, after checking the names and types of its settings.

    Args:
        known: ids that are no mistakes, even if nothing refers to them.

    Attributes:
        raw: the config as JSON would hold it, in this release's format.
        job, bundle: train, evaluate or inference; and the shipped bundle that it descends from.
        shipped: that bundle's own config for the job.
        given: the ids that the user set, as opposed to those that come from the bundle's files.
    """

    def __init__(
        self, raw: Mapping[str, Any], given: Collection[str] = (), known: Collection[str] = ()
    ) -> None:
        self.job: str = look_up(raw, "run::0::job")
        self.bundle: str = look_up(raw, "run::0::bundle")
        if self.job not in JOB_FILES or not self.bundle:
            raise InputError("The config's `run` is not glioseg's. Use python -m monai.bundle run.")
        self.shipped = read_files(SHIPPED / self.bundle, self.job)
        raw = upgraded(dict(raw), self.job, self.shipped)
        used = map(entry_of, references(raw))
        monai_ids = (name for name in MONAI_IDS if name in raw)
        require_known(entries(raw), [*entries(self.shipped), *used, *monai_ids, *known])
        if raw.get("device") == "auto":  # MONAI's own parts need a real one as @device
            raw["device"] = self.shipped["device"]
        changed = {id_: raw[id_] for id_ in differing(raw, self.shipped) if id_ in raw}
        self.raw = raw | typed({id_: v for id_, v in changed.items() if _is_plain(v)})
        self.given = {id_.replace("#", "::") for id_ in given}

    @classmethod
    def read(
        cls,
        root: Path,
        job: str,
        settings: Mapping[str, Any],
        overlays: Sequence[str | os.PathLike[str]] = (),
    ) -> Config:
        """Read a bundle's own files for a job, as `python -m monai.bundle run` would.

        Args:
            root: the folder of a bundle or a run.
            settings: values by id. Paths among them are never taken for expressions.
            overlays: config files; a bare name is one of the bundle's own.
        """
        own = cls(read_files(root, job))
        raw = _overlaid(own.raw, [_find_overlay(o, root, own.bundle) for o in overlays])
        settings = typed({**settings, "bundle_root": root})
        if job == "train" and "epochs" in settings:
            settings.setdefault("minutes", None)  # a run's own recipe may hold a time budget
        return cls(_overridden(raw, settings), [*differing(raw, own.raw), *settings])

    @classmethod
    def of_parser(cls, parser: ConfigParser, overridden_ids: Iterable[str] = ()) -> Config:
        """Take over the config that MONAI is running, with its components if it needs no change."""
        parsed = {id_: value for id_, value in parser.get().items() if id_ != "_meta_"}
        config = cls(map_text(parsed, _with_hashes))
        root = Path(config["bundle_root"])
        has_files = all((root / "configs" / name).is_file() for name in JOB_FILES[config.job])
        own = cls(read_files(root, config.job)).raw if has_files else config.shipped
        config.given = {
            *differing(config.raw, own),
            *(i.replace("#", "::") for i in overridden_ids),
        }
        if not differing(config.raw, parsed):
            config.parser = parser
        return config

    def changed(self, changes: Mapping[str, Any]) -> Config:
        """Return a config with these ids set, whose components are built anew."""
        return Config(_overridden(self.raw, changes), self.given, entries(self.raw))

    def definitions(self, ids: Iterable[str]) -> dict[str, Any]:
        """Return the raw entries with these ids, and all that they refer to."""
        return reachable(self.raw, ids)

    @cached_property
    def parser(self) -> ConfigParser:
        """Return MONAI's parser of the config, which has evaluated any `initialize`."""
        from monai.bundle import ConfigParser

        parser = ConfigParser(map_text(self.raw, _protected))
        if "initialize" in self.raw:
            with unwrapped():
                parser.get_parsed_content("initialize")
        return parser

    def __contains__(self, id_: str) -> bool:
        return look_up(self.raw, id_, _MISSING) is not _MISSING

    def __getitem__(self, id_: str) -> Any:
        if (value := look_up(self.raw, id_, _MISSING)) is not _MISSING and _is_plain(value):
            return value
        with unwrapped():
            return self.parser.get_parsed_content(id_)


def read_files(root: Path, job: str) -> dict[str, Any]:
    """Return a bundle's own config for a job, as it is stored."""
    first, *others = paths = [root / "configs" / name for name in JOB_FILES[job]]
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise InputError(f"The config {', '.join(missing)} does not exist.")
    raw = read_json(first)
    for path in others:
        raw = _overridden(raw, read_json(path))
    return raw


def differing(raw: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Return the ids of the entries that one config has and the other lacks or has otherwise."""

    def differ(one: Any, two: Any) -> bool:
        return one is not two and (isinstance(one, bool) != isinstance(two, bool) or one != two)

    ours, theirs = entries(raw), entries(other)
    return [i for i in ours | theirs if differ(ours.get(i, _MISSING), theirs.get(i, _MISSING))]


def _find_overlay(name: str | os.PathLike[str], root: Path, bundle: str) -> Path:
    for path in (Path(name), root / "configs" / name, SHIPPED / bundle / "configs" / name):
        if path.is_file():
            return path
    raise InputError(f"The overlay {name} does not exist, here or in {root / 'configs'}.")


def _overlaid(raw: dict[str, Any], overlays: Sequence[Path]) -> dict[str, Any]:
    if not overlays:
        return raw
    from monai.bundle import ConfigParser
    from monai.bundle.utils import merge_kv

    merged = ConfigParser(map_text(raw, str))
    for path in overlays:
        try:
            for id_, value in ConfigParser.load_config_file(path).items():
                merge_kv(merged, id_, value)
        except (KeyError, IndexError, ValueError) as error:
            raise InputError(f"The overlay {path} does not fit the config: {error}.") from None
    return merged.get()


def _overridden(raw: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return overridden(raw, changes)
    except KeyError as error:
        raise InputError(f"A setting names a part that the config lacks: {error}.") from None


def _is_plain(value: Any) -> bool:
    """Tell whether a value stands for itself, so that there is nothing to build or evaluate."""
    if isinstance(value, dict):
        return "_target_" not in value and all(map(_is_plain, value.values()))
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return not (isinstance(value, str) and is_code(value))


def _protected(text: str) -> Any:
    """Hide text from the parser, which would turn `#` into `::` even in a path."""
    if is_code(text) or not ("#" in text or "::" in text):
        return text
    return {"_target_": "os.fsdecode", "filename": os.fsencode(text)}


def _with_hashes(text: str) -> str:
    """Undo that, for text which MONAI's parser saw before we did."""
    mangled = "::" in text and not is_code(text) and not Path(text).exists()
    return text.replace("::", "#") if mangled else text
