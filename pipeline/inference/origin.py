"""Where a model's weights come from, as `run.json` records it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glioseg.pipeline.files import absolute_path, file_digest
from glioseg.pipeline.model_folders import WEIGHTS, read_provenance, unfinished_warning

Origin = dict[str, Any]


def describe_runs(roots: Sequence[Path]) -> Origin:
    """Return the name, recipe, weights' hashes and patients of one run or of an ensemble."""
    records = [read_provenance(root) for root in roots]
    return {
        "name": ", ".join(absolute_path(root).name for root in roots),
        "bundle": records[0]["bundle"],
        "weights_sha256": [file_digest(root / WEIGHTS) for root in roots],
        **{
            use: sorted({patient for record in records for patient in record[use]})
            for use in ("trained_on", "chosen_on")
        },
        "warnings": [warning for root in roots if (warning := unfinished_warning(root))],
    }


def describe_unknown(digest: str) -> Origin:
    """Return the same for a network that the user supplied, of whose patients nothing is known."""
    return {
        "bundle": "the config's own network",
        "weights_sha256": [digest],
        "trained_on": [],
        "chosen_on": [],
        "warnings": [],
    }
