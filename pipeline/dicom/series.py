"""Finding DICOM studies, and the series in them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom

from glioseg.pipeline.cases.case import Case, CaseList, PassedOver, Problem
from glioseg.pipeline.dicom.choice import Series, choose_series
from glioseg.pipeline.dicom.claims import claim_of
from glioseg.pipeline.dicom.headers import frame_count, number, read_dicom_header, reading, values
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.sequences import TITLES, words
from glioseg.transforms.scanner.identify import MIN_SLICES

_THIN_MM = 2.0
_SORTED_BY = [
    *("Modality", "Rows", "PatientID", "StudyDate", "StudyInstanceUID"),
    *("SeriesNumber", "SeriesDescription", "ProtocolName"),
]
_Files = dict[Path, pydicom.Dataset]


class SeriesLabel(NamedTuple):
    """What tells a study's series apart, even where their UIDs are gone."""

    number: str
    description: str


class Study(NamedTuple):
    """The MR images of one study, each with its series. No output may quote any of it."""

    patient_and_date: tuple[str, str]
    series: dict[Path, SeriesLabel]


def find_studies(paths: Iterable[Path]) -> tuple[list[Study], CaseList]:
    """Group MR images by study, and account for the other files in a list without cases."""
    studies: dict[object, Study] = {}
    others = CaseList([])
    for path in paths:
        try:
            with reading(path):
                header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=_SORTED_BY)
                if header.get("Modality") not in ("MR", "", None) or "Rows" not in header:
                    others.passed_over.append(PassedOver(str(path), "It is no MR image."))
                    continue
                patient, date = (str(header.get(key) or "") for key in ("PatientID", "StudyDate"))
                key = patient, header.get("StudyInstanceUID") or (date, path.parent)
                label = SeriesLabel(str(header.get("SeriesNumber") or ""), _description(header))
                studies.setdefault(key, Study((patient, date), {})).series[path] = label
        except InputError as error:
            others.problems.append(Problem(path.parent.name, str(error)))
    return list(studies.values()), others


def case_of_study(name: str, study: Study, chosen: Mapping[str, str]) -> CaseList:
    """Return a study's case and its unused series, or else its problem.

    Args:
        chosen: the user's series number for some sequences, or `none`.
    """
    try:  # whole headers are read study by study, as a data set's would fill the memory
        return _case(name, {path: read_dicom_header(path) for path in sorted(study.series)}, chosen)
    except InputError as error:
        return CaseList([], [Problem(name, str(error))])


def _case(name: str, files: _Files, chosen: Mapping[str, str]) -> CaseList:
    picked, unused, by_voxels = choose_series(
        [_described(each) for each in _grouped(files)], chosen
    )
    choices = (
        f"{TITLES[sequence]} is {each}{', by its voxels' if each in by_voxels else ''}"
        for sequence, each in picked.items()
    )
    case = Case(
        name,
        tuple(each.files[0] for each in picked.values()),
        tuple(picked),
        dicom=tuple(each.files for each in picked.values()),
        notes=f"{'; '.join(choices)}.",
    )
    passed = [PassedOver(str(each.files[0]), f"Its {each} {why}") for each, why in unused.items()]
    return CaseList([case], passed_over=passed)


def _grouped(files: _Files) -> list[_Files]:
    """Group by series UID. Where an anonymiser left none or one a file, go by number and name."""
    by_uid: dict[object, _Files] = defaultdict(dict)
    for path, header in files.items():
        with reading(path):
            by_uid[header.get("SeriesInstanceUID") or path][path] = header
    groups: dict[object, _Files] = defaultdict(dict)
    for uid, series in by_uid.items():
        path, header = next(iter(series.items()))
        with reading(path):
            is_piece = len(series) * frame_count(header) < MIN_SLICES
            label = (path.parent, str(header.get("SeriesNumber")), _description(header))
        groups[label if is_piece else uid] |= series
    return list(groups.values())


def _described(files: _Files) -> Series:
    headers = list(files.values())
    header = headers[len(headers) // 2]
    with reading(next(iter(files))):
        text = _description(header)
        axes = np.array(values(header, "ImageOrientationPatient") or [0] * 6, float)
        return Series(
            tuple(files),
            str(header.get("SeriesNumber") or ""),
            _without_identifiers(text, header) or "no description",
            claim_of(text, headers),
            slices=sum(map(frame_count, headers)),
            is_original="DERIVED" not in values(header, "ImageType"),
            is_thin=0 < number(header, "SliceThickness") <= _THIN_MM,
            is_axial=bool(abs(np.cross(axes[:3], axes[3:])[2]) > 0.7),
        )


def _description(header: pydicom.Dataset) -> str:
    return str(header.get("SeriesDescription") or header.get("ProtocolName") or "")


def _without_identifiers(text: str, header: pydicom.Dataset) -> str:
    for keyword in ("PatientName", "PatientID", "PatientBirthDate"):
        for word in words(str(header.get(keyword, ""))):
            if len(word) > 1:
                text = re.sub(re.escape(word), "...", text, flags=re.IGNORECASE)
    return " ".join(text.split())
