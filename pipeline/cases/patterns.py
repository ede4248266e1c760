"""Cases by a pattern of paths, such as `scans/{patient}/{visit}/{sequence}.nii.gz`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from glioseg.pipeline.cases.case import Case, CaseList, PassedOver
from glioseg.pipeline.cases.choosing import choose
from glioseg.pipeline.cases.folders import File
from glioseg.pipeline.cases.names import Name, read_name, role_in
from glioseg.transforms.core.errors import InputError, suggestion
from glioseg.transforms.core.nifti import stem
from glioseg.transforms.core.sequences import words

_FIELDS = ("patient", "visit", "case", "sequence")
_PLACEHOLDER = r"\{\w*\}"


def split_pattern(path: Path) -> tuple[Path, str | None]:
    """Return the folder in front of a path's first placeholder, and the pattern from there on."""
    if path.exists() or not re.search(_PLACEHOLDER, str(path)):
        return path, None
    first = next(n for n, part in enumerate(path.parts) if re.search(rf"{_PLACEHOLDER}|\*", part))
    return Path(*path.parts[:first]), "/".join(path.parts[first:])


def match_pattern(pattern: str, paths: Sequence[Path], root: Path, needs_mask: bool) -> CaseList:
    """Group the files whose paths under the root match, and pass over the others."""
    groups: dict[tuple[str, ...], list[File]] = defaultdict(list)
    unmatched = []
    for path in paths:
        if fields := _fields(pattern, path, root):
            text = fields.get("sequence", stem(path))
            role, remark = role_in(text) if "sequence" in fields else (read_name(text).role, "")
            file = File(path, Name(text, role, remark=remark), about=tuple(words(text)))
            groups[tuple(fields.get(key, "") for key in _FIELDS[:3])].append(file)
        else:
            unmatched.append(PassedOver(str(path), f"It does not match the pattern {pattern}."))
    parts = (choose(_case(*key), files, needs_mask) for key, files in groups.items())
    return CaseList.joined(parts) + CaseList([], [], unmatched)


def _case(patient: str, visit: str, case: str) -> Case:
    case_id = "_".join(filter(None, (patient, visit, case)))
    return Case(
        case_id, declared_patient=patient or (case if visit else None), declared_visit=visit
    )


def _fields(pattern: str, path: Path, root: Path) -> dict[str, str] | None:
    """Match a path. In `p_1_T1_post`, {sequence} takes all the words that describe the scan."""
    name, text = read_name(stem(path)), path.relative_to(root).as_posix()
    described = stem(path).removeprefix(name.lead).removesuffix(name.tail).strip(" _-.")
    for sequence in (re.escape(described) or "(?!)", "[^/]+"):
        if found := re.fullmatch(_regex(pattern, sequence), text, re.IGNORECASE):
            return found.groupdict()
    return None


def _regex(pattern: str, sequence: str) -> str:
    regex, seen = "", set()
    for piece in re.split(rf"({_PLACEHOLDER}|\*\*/|\*)", pattern):
        field = piece[1:-1].lower() if re.fullmatch(_PLACEHOLDER, piece) else None
        if field is None:
            regex += {"**/": "(?:[^/]+/)*", "*": "[^/]*"}.get(piece, re.escape(piece))
        elif field not in _FIELDS:
            raise InputError(f"A pattern has no field {piece}. {suggestion(field, _FIELDS)}")
        else:
            first = f"(?P<{field}>{sequence if field == 'sequence' else '[^/]+'})"
            regex += f"(?P={field})" if field in seen else first
            seen.add(field)
    if not seen & {"patient", "case"}:
        raise InputError(f"The pattern {pattern} needs {{patient}} or {{case}}.")
    return regex
