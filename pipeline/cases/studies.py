"""The DICOM files among a folder's others: their cases, with their visits and their masks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import commonpath
from pathlib import Path

from glioseg.pipeline.cases.case import Case, CaseList, PassedOver, Problem
from glioseg.pipeline.cases.grouping import bears
from glioseg.pipeline.cases.identities import patients_and_visits
from glioseg.pipeline.cases.study_folders import case_ids, joined_by_visit, owner_trail
from glioseg.pipeline.cases.visits import is_person
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.extras import require_extra


def is_dicom(path: Path) -> bool:
    """Tell whether a file has DICOM's signature, whatever it is called."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return stream.read(132)[128:] == b"DICM"
    except OSError:
        return False


def with_studies(
    found: CaseList, dicom: Sequence[Path], root: Path, series: Mapping[str, str]
) -> CaseList:
    """Add the cases in DICOM files to those that other files gave.

    Args:
        series: the number of each sequence's series, where the user has chosen one.
    """
    sources = _converted_folders(found.cases, dicom, root)
    reason = "These DICOM files lie with a case's converted scans, which are used instead."
    found += CaseList([], [], [PassedOver(str(folder), reason) for folder in sorted(sources)])
    if not (paths := [path for path in dicom if path.parent not in sources]):
        return found
    try:
        require_extra("scanner", "it holds DICOM files")
    except InputError as error:
        return found + CaseList([], [Problem(paths[0].parent.name, str(error))])
    studies = _read_studies(paths, root, series)
    return replace(found + studies, cases=_with_masks(studies.cases, found.cases))


def _converted_folders(cases: Sequence[Case], dicom: Sequence[Path], root: Path) -> set[Path]:
    """Return the folders of DICOM files that the cases' scans seem to have been converted from."""
    homes = {path.parent for case in cases for path in case.images}

    def is_source(folder: Path) -> bool:
        parts = folder.relative_to(root).parts
        if "sourcedata" in parts or homes.intersection((folder, *folder.parents)) - {root}:
            return True
        # Scans that lie in the root itself were not converted from another patient's folder.
        is_another = parts and is_person(parts[0]) and not any(bears(c.id, parts[0]) for c in cases)
        return root in homes and not is_another

    return set(filter(is_source, {path.parent for path in dicom})) if homes else set()


def _read_studies(paths: Sequence[Path], root: Path, series: Mapping[str, str]) -> CaseList:
    """Make a case of each visit. Its folders give its id, patient and visit, as for other files."""
    from glioseg.pipeline.dicom.series import case_of_study, find_studies

    studies, others = find_studies(paths)
    studies = joined_by_visit(studies, root)
    trails = [owner_trail(study, root) for study in studies]
    people = patients_and_visits(trails, [True] * len(trails), root)
    parts = [others]
    for study, name, (patient, visit) in zip(studies, case_ids(studies, root), people, strict=True):
        part = case_of_study(name, study, series)
        cases = [replace(c, declared_patient=patient, declared_visit=visit) for c in part.cases]
        parts.append(replace(part, cases=cases))
    return CaseList.joined(parts)


def _folder(study: Case) -> Path:
    return Path(commonpath([path.parent for path in study.images]))


def _with_masks(studies: list[Case], others: Sequence[Case]) -> list[Case]:
    """Give a mask that has no scans to the one study of its id, or the one in its folder."""
    kept = []
    for case in others:
        hosts = [
            n
            for n, study in enumerate([] if case.images or not case.label else studies)
            if study.id == case.id or _folder(study).is_relative_to(case.files[0].parent)
        ]
        hosts = [n for n in hosts if studies[n].id == case.id] or hosts
        if len(hosts) == 1 and not studies[hosts[0]].label:
            studies[hosts[0]] = replace(studies[hosts[0]], label=case.label, scheme=case.scheme)
        else:
            kept.append(case)
    return kept + studies
