"""Writing cases and their splits as a datalist that MONAI and glioseg both read."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.datalists import UNLABELLED
from glioseg.pipeline.cases.splits import HELD_OUT_SHARES, split_cases
from glioseg.pipeline.files import FORMAT_VERSION, read_json, write_record
from glioseg.transforms.core.errors import InputError


def write_manifest(path: Path, cases: Sequence[Case], seed: int = 0) -> None:
    """Write every bundle's split; `training` and `validation` are the default bundle's."""
    labelled = [case for case in cases if case.label]
    lists = {UNLABELLED: [case for case in cases if not case.label]}
    keys: dict[str, dict[str, str]] = {split: {} for split in HELD_OUT_SHARES}
    for split in HELD_OUT_SHARES:
        for side, members in split_cases(labelled, split, seed).items():
            keys[split][side] = side if split == "whole_volume" else f"{split}_{side}"
            lists[keys[split][side]] = members
    content = {"format_version": FORMAT_VERSION, "splits": keys, **datalist(lists, path.parent)}
    if path.exists() and not (path.suffix == ".json" and read_json(path) == content):
        raise InputError(f"{path} exists and differs. Delete it, or choose another name.")
    write_record(path, content)


def datalist(
    lists: Mapping[str, Sequence[Case]], base: Path | None = None
) -> dict[str, list[dict[str, Any]]]:
    """Spell out lists of cases, with paths that are absolute, or else relative to `base`."""

    def entry(case: Case) -> dict[str, Any]:
        paths = [
            os.path.relpath(path, base.resolve()) if base else str(path) for path in case.files
        ]
        label = {"label": paths.pop()} if case.label else {}
        grade = {"grade": case.grade} if case.grade else {}
        return case.item() | {"image": paths} | label | grade

    return {key: [entry(case) for case in cases] for key, cases in lists.items()}
