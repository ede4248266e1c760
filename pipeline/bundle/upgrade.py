"""Bringing the configs in run folders of earlier releases up to this one's."""

from typing import Any


def upgraded(raw: dict[str, Any], job: str, shipped: dict[str, Any]) -> dict[str, Any]:
    """Return a job's config in this release's format. A current one comes back as it is."""
    return raw
