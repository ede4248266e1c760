"""Cases that a JSON file declares: Decathlon-style datalists, our manifests, nnU-Net's raw data."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import ANY_SPLIT, Case, CaseList, Problem
from glioseg.pipeline.cases.names import read_name
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.nifti import read_header, stem
from glioseg.transforms.core.sequences import SEQUENCES, parse_sequence, sequence_in

_SIDES = {"training": "training", "validation": "validation", "test": "test", "testing": "test"}
UNLABELLED = "unlabelled"


def read_datalist(content: Mapping[str, Any], base: Path) -> CaseList:
    """Read the entries of every list; an entry that is listed again must say the same."""
    cases: dict[tuple[Path, ...], Case] = {}
    problems = []
    for key, sides in _lists(content).items():
        for number, entry in enumerate(content.get(key, []), 1):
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
    if "splits" in content:
        lists: dict[str, dict[str, str]] = defaultdict(dict, {UNLABELLED: {}})
        for split, keys in content["splits"].items():
            for side, key in keys.items():
                lists[key][split] = side
        return lists
    # Without a validation list, `training` means "labelled", and is ours to split.
    return {
        key: {ANY_SPLIT: side} if content.get("validation") or side == "test" else {}
        for key, side in _SIDES.items()
    }


def _declared_order(content: Mapping[str, Any]) -> tuple[str, ...]:
    names = content.get("channel_names") or content.get("modality") or []
    if isinstance(names, Mapping):
        names = [names[key] for key in sorted(names, key=int)]
    names = [names] if isinstance(names, str) else names
    return tuple(sequence_in(name) or name for name in names)


def case_from_entry(entry: Any, base: Path, order: tuple[str, ...] = ()) -> Case:
    """Read `{"image": ..., "label": ...}` or `{"flair": ..., ...}`, with paths from `base`."""
    entry = entry if isinstance(entry, Mapping) else {"image": entry}
    listed = entry.get("image") or []
    listed = listed if isinstance(listed, list | tuple) else [listed]
    if keyed := [name for name in SEQUENCES if entry.get(name)]:
        listed, entry = [entry[name] for name in keyed], {**entry, "sequences": keyed}
    label = entry.get("label")
    if not listed or not all(isinstance(path, str | Path) for path in (*listed, label or "")):
        raise InputError("it gives no scan, or something that is not a path.")
    images = tuple(_located(path, base) for path in listed)
    declared = tuple(parse_sequence(name) for name in entry.get("sequences", ()))
    return Case(
        str(entry.get("id") or entry.get("case") or _id_from(images)),
        images,
        _sequences(images, declared, order),
        _located(label, base) if label else None,
        parse_scheme(entry["label_scheme"]) if entry.get("label_scheme") else None,
        str(entry["patient"]) if entry.get("patient") else None,
        entry.get("grade") or None,
        dicom=tuple(tuple(_located(p, base) for p in series) for series in entry.get("dicom", ())),
        notes=entry.get("notes", ""),
        dataset=str(entry.get("dataset", "")),
    )


def _located(path: str | Path, base: Path) -> Path:
    return Path(os.path.abspath(base.resolve() / Path(str(path).replace("\\", "/")).expanduser()))


def _id_from(images: tuple[Path, ...]) -> str:
    owners = [_owner(image) for image in images]
    one_folder = len({image.parent for image in images}) == 1
    return images[0].parent.name if len(set(owners)) > 1 and one_folder else owners[0]


def _owner(image: Path) -> str:
    try:
        named = read_name(image)
    except InputError:
        named = None
    return (named.owner or image.parent.name) if named else re.sub(r"_000\d$", "", stem(image))


def _sequences(
    images: tuple[Path, ...], declared: tuple[str, ...], order: tuple[str, ...]
) -> tuple[str, ...]:
    if declared and len(images) in (1, len(declared)):
        return declared
    spelled = tuple(sequence_in(stem(path)) or "" for path in images)
    if (
        len(images) == 1
        and len(order) > 1
        and (not spelled[0] or read_header(images[0]).volumes > 1)
    ):
        return order
    if len(order) == len(images) and set(order) & set(SEQUENCES):
        for path, name, expected in zip(images, spelled, order, strict=True):
            if name not in ("", expected):
                raise InputError(f"`modality` says that {path.name} is {expected}. Correct one.")
        return order
    if all(spelled) and len(set(spelled)) == len(spelled):
        return spelled
    raise InputError(
        f"nothing says which sequences are in {', '.join(path.name for path in images)}. "
        'Declare their order in the datalist, as in "modality": {"0": "FLAIR", "1": "T1"}.'
    )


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
