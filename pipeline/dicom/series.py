"""Finding DICOM studies, and the series in them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from os.path import commonpath
from pathlib import Path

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
_VISIT = ("PatientID", "StudyDate", "StudyTime")
_Files = dict[Path, pydicom.Dataset]


def find_studies(paths: Iterable[Path], root: Path, chosen: Mapping[str, str]) -> CaseList:
    """Make a case of each MR study, named for its folder.

    Args:
        chosen: the user's series number for some sequences, or `none`.
    """
    studies: dict[object, list[Path]] = defaultdict(list)
    found = CaseList([])
    for path in paths:  # headers are read again study by study, as a data set's would fill memory
        try:
            with reading(path):
                study = _study_of(path)
        except InputError as error:
            found.problems.append(Problem(path.parent.name, str(error)))
            continue
        if study:
            studies[study].append(path)
        else:
            found.passed_over.append(PassedOver(str(path), "It is no MR image."))
    for files in studies.values():
        folder = Path(commonpath([path.parent for path in files]))
        name = "_".join(folder.relative_to(root).parts) or root.name
        try:
            found += _study(name, {path: read_dicom_header(path) for path in files}, chosen)
        except InputError as error:
            found.problems.append(Problem(name, str(error)))
    return found


def _study(name: str, files: _Files, chosen: Mapping[str, str]) -> CaseList:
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


def _study_of(path: Path) -> object:
    """Return what all of an MR image's study has in common; None for any other file."""
    keywords = ["StudyInstanceUID", "Modality", "Rows", *_VISIT]
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=keywords)
    if header.get("Modality") not in ("MR", "", None) or "Rows" not in header:
        return None
    visit = tuple(str(header.get(keyword)) for keyword in _VISIT)
    return header.get("StudyInstanceUID") or (visit, path.parent.parent)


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
