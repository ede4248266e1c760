"""Training from Python."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.folders import find_bundle
from glioseg.pipeline.bundle.jobs import run_job

_Path = str | PathLike[str]


def train(
    data: _Path,
    output_dir: _Path,
    *,
    bundle: _Path | None = None,
    start_from: _Path | None = None,
    overlays: Sequence[_Path] = (),
    **settings: Any,
) -> Path:
    """Train a model into `output_dir`, or resume the same run there, and return that folder.

    Args:
        bundle: whose recipe to follow: a shipped bundle's name, or a run's folder.
        start_from: a model to fine-tune. Its recipe is the default one.
        overlays: config files to lay over train.json.
        settings: those of train.json, such as `epochs` or `minutes`.
    """
    settings |= {"dataset_dir": data, "output_dir": output_dir}
    if start_from:
        settings["init_from"] = find_bundle(start_from)
    return run_job(Config.read(find_bundle(bundle or start_from), "train", settings, overlays))
