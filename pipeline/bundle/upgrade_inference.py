"""Bringing an inference.json of release 0.1.0 up to this one's, so that it gives the same masks."""

from typing import Any

import glioseg
from glioseg.pipeline.bundle.references import look_up, map_text

_OLD_MODEL = "glioseg.pipeline.inference.model.Model"
_OLD_EVALUATOR = "glioseg.pipeline.inference.segmenter.Segmenter"
# What 0.1.0 did without being told, where the default has changed since.
_OLD_DEFAULTS: dict[str, dict[str, Any]] = {
    "glioseg.ThreePlaneInferer": {
        "context": 6,
        "candidate_logit": -0.5,
        "aligned": False,
        "lean": 0,
        "dense": "@dense",
    },
    "glioseg.PatchBatches": {"thick_share": 0, "bright_share": 0, "tilted_share": 0},
    "glioseg.CleanRegionsd": {
        "min_sure_voxels": 500,
        "min_sure_core_voxels": 20,
        "min_speck_voxels": 50,
        "min_enhancing_voxels": 200,
        "min_sure_focus_voxels": None,
    },
    "glioseg.whole_volume_preprocessing": {"overrule": "@overrule"},
    "glioseg.middle_slice_preprocessing": {"overrule": "@overrule"},
}


def upgrade_inference(raw: dict[str, Any], shipped: dict[str, Any]) -> dict[str, Any]:
    """Return the config in this release's format, with whatever a user overrode left as it is.

    Args:
        shipped: the inference.json of the bundle that it descends from.
    """
    if look_up(raw, "model::_target_") != _OLD_MODEL:
        return raw
    own = {id_: value for id_, value in raw.items() if id_ not in ("model", "run")}
    if own.get("network") == "$@model.network":
        del own["network"]
    if look_up(own, "evaluator::_target_") == _OLD_EVALUATOR:
        del own["evaluator"]
    return shipped | in_todays_terms(own)


def in_todays_terms(raw: dict[str, Any]) -> dict[str, Any]:
    """Give 0.1.0's parts their flat names, and the arguments that make them do as they did."""
    return _with_old_defaults(map_text(raw, _flat))


def _flat(text: str) -> str:
    """Name one of our parts as the flat namespace does, wherever its module was."""
    is_ours = text.startswith(("glioseg.pipeline.", "glioseg.transforms."))
    return (
        f"glioseg.{name}" if is_ours and (name := text.rpartition(".")[2]) in dir(glioseg) else text
    )


def _with_old_defaults(part: Any) -> Any:
    if isinstance(part, list):
        return [_with_old_defaults(each) for each in part]
    if not isinstance(part, dict):
        return part
    defaults = _OLD_DEFAULTS.get(str(part.get("_target_")), {})
    return defaults | {key: _with_old_defaults(value) for key, value in part.items()}
