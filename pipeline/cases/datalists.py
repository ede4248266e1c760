"""Cases that a JSON file declares: Decathlon-style datalists, our manifests, nnU-Net's raw data."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import ANY_SPLIT, Case, CaseList, PassedOver, Problem
from glioseg.pipeline.cases.entries import case_from_entry
from glioseg.pipeline.files import read_json
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.nifti import stem
from glioseg.transforms.core.sequences import sequence_in

_SIDES = {
    **dict.fromkeys(("training", "train"), "training"),
    **dict.fromkeys(("validation", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
UNLABELLED = "unlabelled"
_DESCRIPTION = "dataset.json"


def descriptions(
    top: Path, paths: Sequence[Path], images: Sequence[Path]
) -> Iterator[tuple[Path, Mapping[str, Any], list[Path]]]:
    """Yield each dataset.json with its content and the images under it; and those under none."""
    # One case's folder, or imagesTr alone, is still described by the dataset.json above it.
    near = [path for path in (top / _DESCRIPTION, top.parent / _DESCRIPTION) if path.is_file()]
    by_folder = {p.parent: p for p in (*near, *paths) if p.name.lower() == _DESCRIPTION}
    members: dict[Path | None, list[Path]] = defaultdict(list)
    for path in images:
        nearest = next((by_folder[p] for p in path.parents if p in by_folder), None)
        members[nearest].append(path)
    for nearest, own in members.items():
        yield nearest or top / _DESCRIPTION, read_description(nearest) if nearest else {}, own


def listed_under(
    root: Path, description: Path, content: Mapping[str, Any], paths: Sequence[Path]
) -> CaseList | None:
    """Return the cases under the root that a dataset.json lists, or None if it lists none."""
    found = read_described(content, description.parent, paths)
    inside = [case for case in found.cases if any(p.is_relative_to(root) for p in case.files)]
    if not inside and not (found.problems and description.is_relative_to(root)):
        return None
    used = {path.resolve() for case in inside for path in case.files}
    reason = f"{description.name} does not list it in a usable case."
    unlisted = [PassedOver(str(path), reason) for path in paths if path.resolve() not in used]
    return CaseList(inside, found.problems, unlisted)


def read_description(path: Path) -> Mapping[str, Any]:
    """Read a dataset.json, a datalist or a manifest. A bare list is one of cases to split."""
    content = read_json(path)
    if not isinstance(content, Mapping | list):
        raise InputError(
            f'{path} lists no cases. Write it as in {{"training": [{{"flair": ...}}]}}.'
        )
    return content if isinstance(content, Mapping) else {"training": content}


def read_described(content: Mapping[str, Any], base: Path, paths: Sequence[Path]) -> CaseList:
    """Return the cases that a description lists or, if nnU-Net's, implies among `paths`."""
    numbered = any(stem(path).endswith("_0000") for path in paths)
    is_nnunet = "channel_names" in content or ("modality" in content and "splits" not in content)
    if not (is_nnunet and numbered):
        return read_datalist(content, base)
    listed = read_datalist(content, base)  # the first nnU-Net listed files that don't exist
    exists = any(case.images[0].exists() for case in listed.cases)
    return listed if exists else read_nnunet(content, paths)


def read_datalist(content: Mapping[str, Any], base: Path) -> CaseList:
    """Read the entries of every list; an entry that is listed again must say the same."""
    cases: dict[tuple[Path, ...], Case] = {}
    problems = []
    for key, sides in _lists(content).items():
        entries = content.get(key) or []
        if not isinstance(entries, list):
            problems.append(Problem(key, "it is not a list. Put its entries between [ and ]."))
            continue
        for number, entry in enumerate(entries, 1):
            try:
                case = case_from_entry(entry, base, _declared_order(content))
            except InputError as error:
                problems.append(Problem(f"{key} entry {number}", str(error)))
                continue
            earlier = cases.get(case.images, case)
            if any(earlier.sides.get(split, side) != side for split, side in sides.items()):
                problems.append(Problem(case.id, "it is on both sides of the split. Keep one."))
            elif earlier.id != case.id:
                problems.append(Problem(case.id, f"it has the same files as {earlier.id}."))
            cases[case.images] = replace(earlier, sides={**sides, **earlier.sides})
    return CaseList(list(cases.values()), problems)


def _lists(content: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Return, for each list's key, the side that it stands for in each split."""
    splits = content.get("splits")
    if isinstance(splits, Mapping) and all(isinstance(keys, Mapping) for keys in splits.values()):
        lists: dict[str, dict[str, str]] = defaultdict(dict, {UNLABELLED: {}})
        for split, keys in splits.items():
            for side, key in keys.items():
                lists[str(key)][split] = side
        return lists
    # Without a validation list, `training` means "labelled", and is ours to split.
    is_split = content.get("validation") or content.get("val")
    return {
        key: {ANY_SPLIT: side} if is_split or side == "test" else {} for key, side in _SIDES.items()
    }


def _declared_order(content: Mapping[str, Any]) -> tuple[str, ...]:
    """Read `modality` as a list, or as channels' numbers and names either way round."""
    names = content.get("channel_names") or content.get("modality") or []
    if isinstance(names, Mapping):
        pairs = [(k, v) if k.strip().isdecimal() else (str(v), k) for k, v in names.items()]
        if not all(number.strip().isdecimal() for number, _ in pairs):
            raise InputError('`modality` is unclear. Write it as in {"0": "FLAIR", "1": "T1"}.')
        names = [name for _, name in sorted(pairs, key=lambda pair: int(pair[0]))]
    names = names if isinstance(names, list) else [names]
    return tuple(sequence_in(name) or name for name in map(str, names))


def read_nnunet(content: Mapping[str, Any], paths: Iterable[Path]) -> CaseList:
    """Group `<id>_0000.nii.gz` files by the channel order that dataset.json declares."""
    order = _declared_order(content)
    channels: dict[str, dict[str, Path]] = defaultdict(dict)
    labels, problems = {}, []
    for path in paths:
        if path.parent.name.lower().startswith("labels"):
            labels[stem(path)] = path
            channels.setdefault(stem(path), {})
        elif numbered := re.fullmatch(r"(.+)_(\d{4})", stem(path)):
            case_id, channel = numbered[1], int(numbered[2])
            if channel >= len(order) or order[channel] in channels[case_id]:
                problems.append(Problem(case_id, f"{path} is no free channel of dataset.json."))
            else:
                channels[case_id][order[channel]] = path
    cases = [
        Case(case_id, tuple(files.values()), tuple(files), labels.get(case_id))
        for case_id, files in channels.items()
    ]
    return CaseList(cases, problems)
