"""From whatever the user points at to cases."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from glioseg.pipeline.cases.accounting import accounted, own_outputs
from glioseg.pipeline.cases.case import CaseList, PassedOver, Problem, refuse
from glioseg.pipeline.cases.datalists import (
    descriptions,
    listed_under,
    read_described,
    read_description,
)
from glioseg.pipeline.cases.datasets import with_datasets, with_distinct_ids
from glioseg.pipeline.cases.folders import walk
from glioseg.pipeline.cases.loose import group_files, group_masks, holds_scans
from glioseg.pipeline.cases.patterns import match_pattern, split_pattern
from glioseg.pipeline.cases.schemes import with_declared_scheme, with_schemes
from glioseg.pipeline.cases.studies import is_dicom, with_studies
from glioseg.pipeline.cases.tables import read_table
from glioseg.pipeline.files import absolute_path
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import LabelScheme, parse_scheme
from glioseg.transforms.core.nifti import is_image
from glioseg.transforms.core.sequences import parse_series

_Path = str | PathLike[str]

_MAX_ID_BYTES = 200
NO_DATA = Problem("--dataset_dir", "it is not set. Give a folder of cases or a manifest.")


class NoCasesError(InputError):
    """Nothing there looks like a case."""


def find_cases(
    data: _Path | Sequence[_Path] | None,
    labels: str | None = None,
    scans: bool = True,
    series: str | None = None,
    pattern: str | None = None,
) -> CaseList:
    """Find the cases in a folder, a datalist, a manifest or a CSV file, or in several.

    Args:
        data: may end in a pattern, as `scans/{patient}/{visit}/{sequence}.nii.gz` does.
        labels: the label scheme, in place of the one that the layout implies. Among several data
            sets, it is that of the sets which have none.
        scans: whether a case needs a scan. Without, masks that lie alone are cases too.
        series: DICOM series by number, as in `flair=5,t1=none`, where the metadata is ambiguous.
        pattern: the pattern of the files' paths under `data`.

    Returns:
        The cases, sorted by id; a problem for each that can't be used; and every other image
        file, with the reason. If there is no case at all, an InputError says why.
    """
    if not data:  # MONAI's checks build a config's parts with no data, so this is not raised yet
        return CaseList([], [NO_DATA])
    roots = [absolute_path(each) for each in ([data] if isinstance(data, str | PathLike) else data)]
    scheme, chosen = parse_scheme(labels) if labels else None, parse_series(series or "")
    parts = []
    for root in dict.fromkeys(roots):
        root, own_pattern = split_pattern(root)
        found = _find(root, own_pattern or pattern, scans, chosen, scheme)
        if not found.cases and not found.problems:
            raise NoCasesError(
                f"{root} holds no cases. Expected image files such as case1/flair.nii.gz or "
                f"case1_t1ce.nrrd; DICOM; a dataset.json; or a CSV file.\n{found.summary()}".strip()
            )
        name = _dataset_name(root, roots) if len(roots) > 1 else ""
        parts.append(
            replace(found, cases=[replace(c, dataset=c.dataset or name) for c in found.cases])
        )
    found = CaseList.joined(parts)
    cases = with_distinct_ids(with_declared_scheme(found.cases, scheme))
    found = usable(replace(found, cases=cases), scans)
    if not found.cases:
        refuse(found.problems)
    return found


def _dataset_name(root: Path, roots: Sequence[Path]) -> str:
    name = root.stem if root.is_file() else root.name
    is_shared = sum(other.name == root.name for other in roots) > 1
    return f"{root.parent.name}_{name}" if is_shared else name


def _find(
    root: Path,
    pattern: str | None,
    scans: bool,
    series: Mapping[str, str],
    given: LabelScheme | None,
) -> CaseList:
    if not root.exists():
        raise InputError(f"{root} does not exist.")
    if root.is_file() and not is_image(root.name):
        return _listed(root, given)
    paths, top = ([root], root.parent) if root.is_file() else (list(walk(root)), root)
    masks, extras = own_outputs(paths, top)
    images = [path for path in paths if is_image(path.name) and path not in extras]
    dicom = [p for p in paths if not is_image(p.name) and p not in extras and is_dicom(p)]
    masks_only = not (scans or dicom or holds_scans([p for p in images if p not in masks], top))
    own = {path for path in extras if is_image(path.name)} | (set() if masks_only else masks)
    found = CaseList([], [], [PassedOver(str(path), "glioseg wrote it.") for path in sorted(own)])
    images = [path for path in images if path not in own]
    for description, content, members in descriptions(top, paths, images):
        if pattern:
            part = match_pattern(pattern, members, top, not scans)
        elif listed := listed_under(root, description, content, members):
            part = listed
        else:
            part = group_masks(members, top) if masks_only else group_files(members, top, not scans)
        found += with_schemes(part, content, given)
    found = with_schemes(with_studies(found, [] if pattern else dicom, top, series), {}, given)
    found = accounted(found, paths, set(dicom), top)
    return replace(found, cases=with_datasets(found.cases, top))


def _listed(path: Path, given: LabelScheme | None) -> CaseList:
    """Read a JSON or CSV file that lists the cases."""
    if is_dicom(path):
        raise InputError(f"{path} is one DICOM file. Give the folder of its study.")
    if path.suffix.lower() != ".json":
        return with_schemes(read_table(path), {}, given)
    content = read_description(path)
    folders = (path.parent / name for name in ("imagesTr", "imagesTs", "labelsTr", "labelsTs"))
    paths = [each for folder in folders for each in walk(folder) if is_image(each.name)]
    return with_schemes(read_described(content, path.parent, paths), content, given)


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
    failed = [path for case in found.cases if case.id in bad for path in case.files]
    unused = [PassedOver(str(path), "Its case failed.") for path in failed if path.exists()]
    return CaseList(cases, problems, found.passed_over + unused)


def _too_long(case_id: str) -> bool:
    return len(case_id.encode(errors="replace")) > _MAX_ID_BYTES
