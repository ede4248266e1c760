"""Where bundles lie, and what a model's folder says of its training. No torch here."""

import os
from pathlib import Path
from typing import Any

from glioseg.pipeline.files import SHIPPED, absolute_path, read_json
from glioseg.transforms.core.errors import InputError, suggestion

DEFAULT_BUNDLE = "brats_whole_volume"
WEIGHTS = Path("models/model.pt")
PROVENANCE = Path("models/provenance.json")
FINAL_WEIGHTS = Path("models/model_final.pt")
SPLIT = Path("split.json")
MEMBERS = Path("ensemble.json")  # in a cross-validation's folder, once every fold is trained


def shipped_names() -> list[str]:
    """Return the names of the bundles that come with glioseg."""
    return sorted(path.parent.name for path in SHIPPED.glob("*/configs"))


def find_bundle(model: str | os.PathLike[str] | None) -> Path:
    """Return the folder of a run, or of the shipped bundle with this name."""
    model = model or DEFAULT_BUNDLE
    if str(model) in shipped_names():
        return SHIPPED / model
    if (folder := absolute_path(model) / "configs").is_dir():
        return folder.parent
    raise InputError(
        f"{model} is neither a run's folder (it has no configs/) nor a shipped bundle. "
        + suggestion(str(model), shipped_names())
    )


def find_members(model: str | os.PathLike[str] | None) -> list[Path]:
    """Return the folders whose weights make a model: one, or each fold of a cross-validation."""
    folder = absolute_path(model or DEFAULT_BUNDLE)
    if str(model) in shipped_names() or not (folder / "study.json").is_file():
        return [find_bundle(model)]
    if not (folder / MEMBERS).is_file():
        raise InputError(
            f"{folder} is a study, but not a finished cross-validation. Run its `glioseg study "
            f"folds` command again, or choose one of the runs in {folder / 'runs'}."
        )
    return [find_bundle(folder / name) for name in read_json(folder / MEMBERS)["members"]]


def read_provenance(root: str | Path) -> dict[str, Any]:
    """Return the patients, sequences and schedule that a bundle's weights come from."""
    path = Path(root) / PROVENANCE
    if not path.is_file():
        raise InputError(f"{path} is missing. Point --bundle_root at a bundle or a run's folder.")
    return read_json(path)


def holds_a_run(folder: Path) -> bool:
    """Tell whether training has begun in a folder. A shipped bundle has no split, so is no run."""
    return (folder / PROVENANCE).is_file() and (folder / SPLIT).is_file()


def is_legacy_run(folder: Path) -> bool:
    """Tell whether a folder holds a run that release 0.1.0 began."""
    provenance = read_json(folder / PROVENANCE) if holds_a_run(folder) else None
    return isinstance(provenance, dict) and provenance.get("format_version") == 1


def unfinished_warning(root: str | Path) -> str | None:
    """Return a sentence that says so, if these weights are from a run that has not ended."""
    if "kept" in read_provenance(root):
        return None
    return (
        f"The training run {Path(root).name} is unfinished, so its weights are not the final "
        "ones. Run its training command again to finish it."
    )
