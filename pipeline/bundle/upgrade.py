"""Bringing the configs in run folders of 0.1.0 up to this release's format.

The files are left as they are. Each config is rewritten as it is read, so that it trains and
segments as it did.
"""

from collections.abc import Mapping
from typing import Any

from glioseg.pipeline.bundle.references import entries, look_up, overridden
from glioseg.pipeline.bundle.upgrade_inference import in_todays_terms, upgrade_inference

_OLD_LAUNCH = "glioseg.pipeline.bundle.jobs.launch"


def is_outdated(raw: Mapping[str, Any]) -> bool:
    """Tell whether a config was written by 0.1.0."""
    return look_up(raw, "run::0::_target_") == _OLD_LAUNCH


def upgraded(raw: dict[str, Any], job: str, shipped: dict[str, Any]) -> dict[str, Any]:
    """Return a job's config in this release's format. A current one comes back as it is.

    Args:
        shipped: this release's config of the same bundle and job.
    """
    if job == "inference":
        return upgrade_inference(raw, shipped)
    if not is_outdated(raw):
        return raw
    raw = in_todays_terms(raw)
    raw = overridden(raw, {i: v for i, v in entries(shipped).items() if i not in entries(raw)})
    changes = {"run": shipped["run"], "cohort": shipped["cohort"] | raw["cohort"]}
    changes |= _trainer(raw, shipped) | _evaluator(raw, shipped)
    if raw["validate"]["preprocessing"] == raw["train"]["preprocessing"]:
        changes["validate::preprocessing"] = shipped["validate"]["preprocessing"]
    return overridden(raw, changes)


def _trainer(raw: Mapping[str, Any], shipped: Mapping[str, Any]) -> dict[str, Any]:
    """0.1.0's own trainer did the work of today's handlers and inferer."""
    old, new = raw["train"], shipped["train"]
    own = [h for h in old["handlers"] if look_up(h, "_target_") != "ValidationHandler"]
    changes = {
        "train::trainer": _with_arguments(new["trainer"], old["trainer"]),
        "train::handlers": [*new["handlers"], *own],
    }
    is_plain = old["inferer"] == {"_target_": "SimpleInferer"}
    return changes | ({"train::inferer": new["inferer"]} if is_plain else {})


def _evaluator(raw: Mapping[str, Any], shipped: Mapping[str, Any]) -> dict[str, Any]:
    """0.1.0's own evaluator took the key metric's name, and did the work of today's metrics."""
    old, new = raw["validate"], shipped["validate"]
    changes = {"validate::evaluator": _with_arguments(new["evaluator"], old["evaluator"])}
    if old["key_metric"] == new["key_metric"] and (name := old["evaluator"].get("key_metric")):
        changes["validate::key_metric"] = {name: "@validate::metrics"}
    return changes


def _with_arguments(new: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    return {**new, **{name: old[name] for name in old if name in new and name != "_target_"}}
