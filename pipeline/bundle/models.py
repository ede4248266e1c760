"""From what a user names as a model to its inference config."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.settings import typed
from glioseg.pipeline.files import SHIPPED, absolute_path
from glioseg.pipeline.inference.exported import read_exported
from glioseg.pipeline.model_folders import find_members, shipped_names
from glioseg.transforms.core.errors import InputError

AnyPath = str | PathLike[str]

# The settings that belong to a model, as opposed to a user's scans, machine or output.
MODEL_SETTINGS = (
    *("sequences", "features", "dropout", "image_size", "loss_name"),
    *("planes", "slice_step", "scout_step", "dense"),
)


def inference_config(
    model: AnyPath | None, settings: Mapping[str, Any], overlays: Sequence[AnyPath] = ()
) -> Config:
    """Return the inference config of a shipped bundle, a run, a cross-validation or an ONNX file.

    Args:
        model: None is `brats_whole_volume`.
        settings: by id. The models under `ensemble` are averaged with the first.
        overlays: config files to lay over its own.
    """
    others = typed({"ensemble": settings.get("ensemble", [])})["ensemble"]
    if not any(str(each).lower().endswith(".onnx") for each in (model, *others)):
        first, *rest = (root for each in (model, *others) for root in find_members(each))
        return Config.read(
            first, "inference", {**settings, "ensemble": rest} if rest else settings, overlays
        )
    if model is None or others or overlays:
        raise InputError("An ONNX file takes no overlay, and joins no ensemble. Use its bundle.")
    exported = read_exported(absolute_path(model))
    own = {name: exported.settings[name] for name in MODEL_SETTINGS if name in exported.settings}
    if exported.bundle not in shipped_names():
        raise InputError(f"{model} needs the bundle {exported.bundle}. Upgrade glioseg.")
    if settings.get("sequences", own["sequences"]) != own["sequences"]:
        raise InputError(f"{model} takes {', '.join(own['sequences'])}, and no other sequences.")
    # Typing them refuses any that MONAI would evaluate.
    settings = {**typed(own), "device": "cpu", **settings, "network": exported}
    return Config.read(SHIPPED / exported.bundle, "inference", settings)
