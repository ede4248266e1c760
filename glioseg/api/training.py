"""Training from Python."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.jobs import run_job
from glioseg.pipeline.bundle.settings import data_settings
from glioseg.pipeline.model_folders import find_bundle

_Path = str | PathLike[str]


def train(
    data: _Path | Sequence[_Path],
    output_dir: _Path,
    *,
    bundle: _Path | None = None,
    start_from: _Path | None = None,
    overlays: Sequence[_Path] = (),
    **settings: Any,
) -> Path:
    """Train a model into `output_dir`, or resume the same run there, and return that folder.

    Args:
        data: a data set, as a folder, manifest or CSV file; or a list of several.
        bundle: whose recipe to follow: a shipped bundle's name, or a run's folder.
        start_from: a model to fine-tune. Its recipe is the default one.
        overlays: config files to lay over train.json.
        settings: those of train.json, such as `epochs`, `masks` or `tumour_free`.
    """
    settings |= data_settings(data, start_from) | {"output_dir": output_dir}
    config = Config.read(find_bundle(bundle or start_from), "train", settings, overlays)
    folder = run_job(config)
    if "finalize" in config:  # as MONAI's own workflow does
        _ = config["finalize"]
    return folder
