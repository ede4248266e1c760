"""From whatever the user points at to cases."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case, CaseList, Problem, refuse
from glioseg.pipeline.cases.datalists import read_datalist, read_nnunet
from glioseg.pipeline.cases.folders import group_files, walk
from glioseg.pipeline.cases.names import scheme_of_layout
from glioseg.pipeline.cases.tables import read_table
from glioseg.pipeline.files import RECORDS, read_json
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.extras import require_extra
from glioseg.transforms.core.labels import LabelScheme, parse_scheme, scheme_from_legend
from glioseg.transforms.core.nifti import is_nifti, stem
from glioseg.transforms.core.sequences import parse_series

_DESCRIPTION = "dataset.json"
_MAX_ID_BYTES = 200
NO_DATA = Problem("--dataset_dir", "it is not set. Give a folder of cases or a manifest.")


class NoCasesError(InputError):
    """Nothing there looks like a case."""


def find_cases(
    data: str | Path | Sequence[str | Path] | None,
    labels: str | None = None,
    scans: bool = True,
    series: str | None = None,
) -> CaseList:
    """Find the cases in a folder, a datalist, a manifest or a CSV file.

    Args:
        labels: the label scheme, in place of the one that the layout implies.
        scans: whether a case needs a scan. Without, masks that lie alone are cases too.
        series: DICOM series by number, as in `flair=5,t1=none`, where the metadata is ambiguous.
    """
    if not data:  # MONAI's checks build a config's parts with no data, so this is not raised yet
        return CaseList([], [NO_DATA])
    if not isinstance(data, str | Path):
        found = CaseList([])
        for each in data:
            part = find_cases(each, labels, scans, series)
            name = Path(each).stem if len(data) > 1 else ""
            found += replace(
                part, cases=[replace(c, dataset=c.dataset or name) for c in part.cases]
            )
        return usable(found, scans)
    root = Path(os.path.abspath(Path(data).expanduser()))
    if not root.exists():
        raise InputError(f"{root} does not exist.")
    scheme = parse_scheme(labels) if labels else None
    files = _files_under(root)
    cases, problems = [], []
    for found, description in _parts(root, files):
        cases += [_with_scheme(case, scheme, description) for case in found.cases]
        problems += found.problems
    studies = _dicom_studies(root, files, cases, parse_series(series or ""))
    found = usable(CaseList(cases, problems) + studies, scans)
    if not found.cases:
        refuse(found.problems)
        raise NoCasesError(
            f"{root} holds no cases. Expected NIfTI files that name their sequence, such as "
            "case1/flair.nii.gz or case1_t1ce.nii.gz; DICOM; a dataset.json; or a CSV file."
        )
    return found


def find_masks(root: Path, labels: str | None = None) -> CaseList:
    """Make a case of each mask under a folder that holds masks alone."""
    scheme = parse_scheme(labels) if labels else None
    paths = [path for path in ([root] if root.is_file() else walk(root)) if is_nifti(path.name)]
    cases = [Case(stem(path), label=path) for path in paths]
    return usable(CaseList([_with_scheme(case, scheme, {}) for case in cases]), scans=False)


def _files_under(root: Path) -> list[Path]:
    """List a folder's files, but not the masks that glioseg wrote there: they are no truth."""
    if root.is_file():
        return [root] if is_nifti(root.name) else []
    files = list(walk(root))
    outputs = {
        folder for folder in {p.parent for p in files} - {root} if (folder / RECORDS).is_dir()
    }
    return [path for path in files if outputs.isdisjoint(path.parents[:2])]


def _parts(root: Path, files: list[Path]) -> Iterator[tuple[CaseList, Mapping[str, Any]]]:
    """Yield the cases under each dataset.json, with its content, and those under none."""
    if root.suffix.lower() == ".json" and root.is_file():
        content = _read_description(root)
        folders = (root.parent / name for name in ("imagesTr", "imagesTs", "labelsTr", "labelsTs"))
        paths = [path for folder in folders for path in walk(folder) if is_nifti(path.name)]
        yield _described(content, root.parent, paths), content
        return
    if root.is_file() and not files:
        yield read_table(root), {}
        return
    top = root.parent if root.is_file() else root
    # One case's folder, or imagesTr alone, is still described by the dataset.json above it.
    near = [path for path in (top / _DESCRIPTION, top.parent / _DESCRIPTION) if path.is_file()]
    descriptions = {p.parent: p for p in (*near, *files) if p.name.lower() == _DESCRIPTION}
    described: dict[Path | None, list[Path]] = defaultdict(list)
    for path in (path for path in files if is_nifti(path.name)):
        described[next((p for p in path.parents if p in descriptions), None)].append(path)
    for folder, paths in described.items():
        content = _read_description(descriptions[folder]) if folder else {}
        found = _described(content, folder or top, paths)
        inside = [case for case in found.cases if any(p.is_relative_to(root) for p in case.files)]
        yield CaseList(inside, found.problems) if inside else group_files(paths, top), content


def _dicom_studies(
    root: Path, files: list[Path], cases: list[Case], series: Mapping[str, str]
) -> CaseList:
    # DICOM files in the folder of a case's NIfTI scans are what those were converted from.
    converted = {path.parent for case in cases for path in case.files}
    others = (
        path for path in files if not is_nifti(path.name) and converted.isdisjoint(path.parents)
    )
    if not (dicom := [path for path in others if _is_dicom(path)]):
        return CaseList([])
    try:
        require_extra("scanner", "it holds DICOM files")
    except InputError as error:
        return CaseList([], [Problem(dicom[0].parent.name, str(error))])
    from glioseg.pipeline.dicom.series import find_studies

    return find_studies(dicom, root, series)


def _is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _read_description(path: Path) -> Mapping[str, Any]:
    content = read_json(path)
    return content if isinstance(content, Mapping) else {"training": content}


def _described(content: Mapping[str, Any], base: Path, paths: list[Path]) -> CaseList:
    numbered = any(path.name.lower().endswith(("_0000.nii.gz", "_0000.nii")) for path in paths)
    is_nnunet = "channel_names" in content or ("modality" in content and "splits" not in content)
    listed = read_datalist(content, base)
    if is_nnunet and numbered and not any(case.images[0].exists() for case in listed.cases):
        return read_nnunet(content, paths)
    return listed


def _with_scheme(case: Case, given: LabelScheme | None, description: Mapping[str, Any]) -> Case:
    scheme = given or case.scheme
    if scheme is None and isinstance(description.get("labels"), Mapping):
        scheme = scheme_from_legend(description["labels"])
    return replace(
        case, scheme=scheme or scheme_of_layout(case.id) or scheme_of_layout(case.patient)
    )


def usable(found: CaseList, scans: bool = True) -> CaseList:
    """Move the cases that can't be worked on, or told apart, to the problems."""
    uses = Counter(case.id.casefold() for case in found.cases)
    problems = list(found.problems)
    for case in found.cases:
        findings = [
            f"{path} does not exist." for path in case.images if scans and not path.exists()
        ]
        if scans and not case.images:
            findings.append(f"it has the mask {case.label} but no scan that names its sequence.")
        if uses[case.id.casefold()] > 1:
            findings.append(f"another case has this id too ({case.files[0]}). Rename one.")
        if case.id.startswith(".") or {"/", "\\", "\0"} & set(case.id) or _too_long(case.id):
            findings.append("its id can't be a file name. Choose a short one without slashes.")
        if len({path.resolve() for path in case.files}) < len(case.files):
            findings.append("one file is given twice, as two sequences or as its mask.")
        problems += [Problem(case.id, finding) for finding in findings]
    bad = {problem.case for problem in problems}
    cases = sorted((case for case in found.cases if case.id not in bad), key=lambda case: case.id)
    return CaseList(cases, problems, found.passed_over)


def _too_long(case_id: str) -> bool:
    return len(os.fsencode(case_id)) > _MAX_ID_BYTES
