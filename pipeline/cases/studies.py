"""The DICOM files among a folder's others: their cases, with their visits and their masks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import commonpath
from pathlib import Path

from glioseg.pipeline.cases.case import Case, CaseList, PassedOver, Problem
from glioseg.pipeline.cases.identities import patients_and_visits
from glioseg.pipeline.cases.names import describes_scan
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.extras import require_extra
from glioseg.transforms.core.sequences import words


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
    converted = {path.parent for case in found.cases for path in case.images}
    sources = {
        folder
        for folder in {path.parent for path in dicom}
        if not converted.isdisjoint((folder, *folder.parents))
        or (converted and "sourcedata" in folder.relative_to(root).parts)
    }
    reason = "These DICOM files lie with a case's converted scans, which are used instead."
    found += CaseList([], [], [PassedOver(str(folder), reason) for folder in sorted(sources)])
    if not (paths := [path for path in dicom if path.parent not in sources]):
        return found
    try:
        require_extra("scanner", "it holds DICOM files")
    except InputError as error:
        return found + CaseList([], [Problem(paths[0].parent.name, str(error))])
    from glioseg.pipeline.dicom.series import find_studies

    studies = find_studies(paths, root, series)
    cases = _with_masks(_with_visits(studies.cases, root), found.cases)
    return replace(found + studies, cases=cases)


def _folder(study: Case) -> Path:
    return Path(commonpath([path.parent for path in study.images]))


def _with_visits(studies: Sequence[Case], root: Path) -> list[Case]:
    """Read patients and visits from the folders, as for other files, unless the study has them."""
    trails = [
        tuple(
            part
            for part in _folder(study).relative_to(root).parts
            if not all(map(describes_scan, words(part))) or part.lower() in ("pre", "post")
        )
        for study in studies
    ]
    people = patients_and_visits(trails, [True] * len(trails), root)
    return [
        replace(study, declared_patient=patient, declared_visit=study.declared_visit or visit)
        if not study.declared_patient
        else study
        for study, (patient, visit) in zip(studies, people, strict=True)
    ]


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
