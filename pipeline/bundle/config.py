"""A bundle's config with its overlays and overrides, checked before anything is built from it."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from glioseg.pipeline.bundle.folders import SHIPPED
from glioseg.pipeline.bundle.settings import TYPES, require_known, typed
from glioseg.pipeline.files import read_json
from glioseg.transforms.core.errors import InputError, unwrapped

JOB_FILES = {
    "train": ["train.json"],
    "evaluate": ["train.json", "evaluate.json"],
    "inference": ["inference.json"],
}
# What MONAI's workflows, experiment tracking and federated learning add to a config.
_MONAI_IDS = (
    *("_desc_", "imports", "initialize", "finalize", "run_name", "save_execute_config"),
    *("is_not_rank0", "tracking_uri", "experiment_name", "trainer", "validator", "evaluator"),
)


class Config:
    """Builds a config's components by id, after checking the names and types of its settings."""

    def __init__(self, parser: ConfigParser) -> None:
        self.parser = parser
        launch = self.raw["run"][0]
        self.job: str = launch["job"]
        self.bundle: str = launch["bundle"]
        shipped = [read_json(SHIPPED / self.bundle / "configs" / f) for f in JOB_FILES[self.job]]
        known = [*(key for part in shipped for key in part), *references(self.raw), *_MONAI_IDS]
        require_known(self.raw, known)
        given = {name: self[name] for name in self.raw if name in TYPES}
        changed = {key: value for key, value in typed(given).items() if value != given[key]}
        if changed:
            self.parser = ConfigParser(parser.get() | changed)

    @classmethod
    def read(
        cls,
        root: Path,
        job: str,
        settings: Mapping[str, Any],
        overlays: Sequence[str | PathLike[str]] = (),
    ) -> "Config":
        """Read a bundle's own files for a job, as `python -m monai.bundle run` would."""
        # A bare name is one of the bundle's own overlays.
        files = [root / "configs" / name for name in JOB_FILES[job]]
        files += [path if (path := Path(o)).exists() else root / "configs" / o for o in overlays]
        if missing := [str(path) for path in files if not path.is_file()]:
            raise InputError(f"The config {', '.join(missing)} does not exist.")
        parser = ConfigParser()
        parser.read_config(files)
        settings = {**settings, "bundle_root": root}
        if job == "train" and "epochs" in settings:
            settings.setdefault("minutes", None)  # a run's own recipe may hold a time budget
        # Typed first, so that no path or label is ever evaluated as an expression.
        plain = typed({name: value for name, value in settings.items() if name in TYPES})
        try:
            parser.update(settings | plain)
        except (KeyError, ValueError) as error:
            raise InputError(f"A setting names a part that the config lacks: {error}.") from None
        return cls(parser)

    @property
    def raw(self) -> dict[str, Any]:
        return {id_: value for id_, value in self.parser.get().items() if id_ != "_meta_"}

    def __getitem__(self, id_: str) -> Any:
        with unwrapped():
            return self.parser.get_parsed_content(id_)


def running_parser() -> ConfigParser:
    """Return the parser that is building the calling component.

    MONAI shows a component its own arguments only, so the parser is taken from the call stack. No
    other way reveals a mistyped override, or the overlays that a run must record.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(parser := frame.f_locals.get("self"), ConfigParser):
            return parser
        frame = frame.f_back
    raise RuntimeError("This can only be called from a bundle config.")


def definitions(ids: Iterable[str], raw: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return these top-level entries of a raw config, or of the running one, and all they use."""
    raw = raw or running_parser().get()
    entries: dict[str, Any] = {}
    waiting = list(ids)
    while waiting:
        if (id_ := waiting.pop()) in raw and id_ not in entries:
            entries[id_] = raw[id_]
            waiting += references(entries[id_])
    return entries


def references(raw: Any) -> list[str]:
    """Return the top-level ids that a piece of raw config refers to."""
    if isinstance(raw, str):
        return re.findall(r"[@%](\w+)", raw) if raw.startswith(("$", "@", "%")) else []
    parts = raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ()
    return [id_ for part in parts for id_ in references(part)]
