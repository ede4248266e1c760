"""Writing cases and their splits as a datalist that MONAI and glioseg both read."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case, CaseList, Problem
from glioseg.pipeline.cases.datalists import UNLABELLED
from glioseg.pipeline.cases.patients import patient_keys
from glioseg.pipeline.cases.splits import HELD_OUT_SHARES, split_cases
from glioseg.pipeline.files import read_json, write_record
from glioseg.transforms.core.errors import InputError


def inventory(
    found: CaseList, notes: Sequence[Problem] = (), warnings: Sequence[Problem] = ()
) -> Iterator[str]:
    """Yield lines that count the cases by kind, and list every choice and every unused file.

    Args:
        notes, warnings: what checks of the cases have added to their own.
    """
    cases = found.cases
    yield f"{len(cases)} cases of {len(patient_keys(case.patient for case in cases))} patients"
    kinds = Counter((c.dataset, c.sequences, c.label and str(c.scheme or "unknown")) for c in cases)
    for (dataset, sequences, scheme), count in kinds.most_common():
        where, mask = f" in {dataset}" * bool(dataset), f"labels {scheme}" if scheme else "no mask"
        yield f"{count:>6}{where} with {', '.join(sequences)}; {mask}"
    own = [Problem(case.id, note) for case in cases for note in case.notes.splitlines()]
    yield from (f"Note: {note}" for note in dict.fromkeys([*own, *notes]))
    if found.passed_over:
        yield f"Image files passed over: {len(found.passed_over)}"
        yield from (f"  {file}" for file in sorted(found.passed_over))
    own = [Problem(case.id, warning) for case in cases for warning in case.warnings.splitlines()]
    yield from (f"Warning: {warning}" for warning in dict.fromkeys([*own, *warnings]))
    if lacking := [case.id for case in cases if "flair" not in case.sequences]:
        yield f"Warning: without FLAIR, the whole tumour is less reliable: {', '.join(lacking)}."


def write_manifest(path: Path, found: CaseList, seed: int = 0) -> None:
    """Write every bundle's split; `training` and `validation` are the default bundle's."""
    cases = found.cases
    labelled = [case for case in cases if case.label]
    lists = {UNLABELLED: [case for case in cases if not case.label]}
    keys: dict[str, dict[str, str]] = {split: {} for split in HELD_OUT_SHARES}
    for split in HELD_OUT_SHARES:
        for side, members in split_cases(labelled, split, seed).items():
            keys[split][side] = side if split == "whole_volume" else f"{split}_{side}"
            lists[keys[split][side]] = members
    content = {"splits": keys, **datalist(lists, path.parent)}
    if path.exists() and not (
        path.suffix == ".json"
        and _without_descriptions(read_json(path)) == _without_descriptions(content)
    ):
        raise InputError(f"{path} exists and differs. Delete it, or choose another name.")
    base = path.parent.resolve()
    unused = [{"path": os.path.relpath(p, base), "reason": why} for p, why in found.passed_over]
    write_record(path, content | {"passed_over": unused})


def _without_descriptions(manifest: Any) -> Any:
    """Leave out what only describes a manifest, and so may be brought up to date."""
    if isinstance(manifest, dict):
        described = ("format_version", "passed_over", "visit", "notes", "warnings")
        return {
            key: _without_descriptions(value)
            for key, value in manifest.items()
            if key not in described
        }
    return list(map(_without_descriptions, manifest)) if isinstance(manifest, list) else manifest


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
