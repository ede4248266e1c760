"""Bringing the configs in run folders of earlier releases up to this one's."""

from typing import Any

from glioseg.pipeline.bundle.upgrade_inference import upgrade_inference


def upgraded(raw: dict[str, Any], job: str, shipped: dict[str, Any]) -> dict[str, Any]:
    """Return a job's config in this release's format. A current one comes back as it is."""
    return upgrade_inference(raw, shipped) if job == "inference" else raw
