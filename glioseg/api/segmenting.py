"""Segmenting from Python."""

import json
from collections.abc import Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.folders import WEIGHTS, find_bundle
from glioseg.pipeline.bundle.jobs import run_job
from glioseg.pipeline.cases.case import CaseList
from glioseg.pipeline.cases.single import single_item
from glioseg.pipeline.inference.model import Segmentation
from glioseg.transforms.core.errors import unwrapped
from glioseg.transforms.core.nifti import Source

_Path = str | PathLike[str]


def segment(
    *,
    flair: Source | None = None,
    t1: Source | None = None,
    t1ce: Source | None = None,
    t2: Source | None = None,
    model: _Path | None = None,
    **settings: Any,
) -> Segmentation:
    """Segment one patient from any of the four sequences, as paths or nibabel images.

    Nothing is written. `model` is a run's folder or a shipped bundle's name, and `settings` are
    those of its inference.json. The model stays loaded for the next call.
    """
    item = single_item(flair=flair, t1=t1, t1ce=t1ce, t2=t2)
    root = find_bundle(model)
    folders = [root, *map(find_bundle, settings.get("ensemble", ()))]
    files = (folder / name for folder in folders for name in (WEIGHTS, "configs/inference.json"))
    stamps = tuple(path.stat().st_mtime_ns for path in files if path.exists())
    config = _inference_config(root, json.dumps(settings, default=str), stamps)
    if config["labels"]:
        item["label_scheme"] = config["labels"]
    with unwrapped():
        return config["model"].segment(config["preprocessing"](item))


@lru_cache(2)
def _inference_config(root: Path, settings: str, stamps: tuple[int, ...]) -> Config:
    """`stamps` tell a model that was trained further from the one that is loaded."""
    return Config.read(root, "inference", json.loads(settings))


def segment_cases(
    data: _Path | CaseList,
    output_dir: _Path,
    *,
    model: _Path | None = None,
    overlays: Sequence[_Path] = (),
    **settings: Any,
) -> None:
    """Segment a folder, datalist or CSV file into `output_dir`, going on where it stopped.

    If any case fails, an InputError names it once the others are written.
    """
    settings |= {
        "cases" if isinstance(data, CaseList) else "dataset_dir": data,
        "output_dir": output_dir,
    }
    run_job(Config.read(find_bundle(model), "inference", settings, overlays))
