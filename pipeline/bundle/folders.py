"""Where bundles lie, and what a model's folder says of its training. No torch here."""

from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.settings import absolute
from glioseg.pipeline.files import read_json
from glioseg.transforms.core.errors import InputError, suggestion

DEFAULT_BUNDLE = "brats_whole_volume"
SHIPPED = Path(str(files("glioseg.bundles"))).resolve()
WEIGHTS = Path("models/model.pt")
PROVENANCE = Path("models/provenance.json")


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob("*/configs"))


def find_bundle(model: str | PathLike[str] | None) -> Path:
    """Return the folder of a run, or of the shipped bundle with this name."""
    model = model or DEFAULT_BUNDLE
    if str(model) in shipped_names():
        return SHIPPED / model
    if (folder := Path(absolute(model)) / "configs").is_dir():
        return folder.parent
    raise InputError(
        f"{model} is neither a run's folder (it has no configs/) nor a shipped bundle. "
        + suggestion(str(model), shipped_names())
    )


def read_provenance(root: str | Path) -> dict[str, Any]:
    """Return the patients, sequences and schedule that a bundle's weights come from."""
    path = Path(root) / PROVENANCE
    if not path.is_file():
        raise InputError(f"{path} is missing. Point --bundle_root at a bundle or a run's folder.")
    return read_json(path)


def require_outside_bundles(folder: Path) -> None:
    if folder.resolve().is_relative_to(SHIPPED):
        raise InputError(f"{folder} lies among the shipped bundles. Choose another output folder.")
