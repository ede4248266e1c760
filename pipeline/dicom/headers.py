"""Reading DICOM headers, whether classic or enhanced, without ever quoting them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydicom
from pydicom.errors import BytesLengthException, InvalidDicomError

from glioseg.transforms.core.errors import InputError

_LOCK = threading.RLock()  # both ways of silencing are global, so threads must take turns
_DAMAGE = (
    *(InvalidDicomError, BytesLengthException, NotImplementedError, RuntimeError, EOFError),
    *(OSError, ValueError, TypeError, KeyError, AttributeError, IndexError),
)
# Enhanced files keep these in functional groups, some under another keyword.
_GROUPS = {
    "ImagePositionPatient": ("PlanePositionSequence", "ImagePositionPatient"),
    "ImageOrientationPatient": ("PlaneOrientationSequence", "ImageOrientationPatient"),
    "PixelSpacing": ("PixelMeasuresSequence", "PixelSpacing"),
    "SliceThickness": ("PixelMeasuresSequence", "SliceThickness"),
    "RescaleSlope": ("PixelValueTransformationSequence", "RescaleSlope"),
    "RescaleIntercept": ("PixelValueTransformationSequence", "RescaleIntercept"),
    "ImageType": ("MRImageFrameTypeSequence", "FrameType"),
    "ComplexImageComponent": ("MRImageFrameTypeSequence", "ComplexImageComponent"),
    "EchoTime": ("MREchoSequence", "EffectiveEchoTime"),
    "RepetitionTime": ("MRTimingAndRelatedParametersSequence", "RepetitionTime"),
    "InversionTime": ("MRModifierSequence", "InversionTimes"),
    "DiffusionBValue": ("MRDiffusionSequence", "DiffusionBValue"),
    "ContrastBolusAgentAdministered": (
        "ContrastBolusUsageSequence",
        "ContrastBolusAgentAdministered",
    ),
}


@contextmanager
def quietly() -> Iterator[None]:
    """Silence pydicom and highdicom, whose warnings quote values such as the patient's name."""
    with _LOCK, warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        yield


@contextmanager
def reading(file: Path | str) -> Iterator[None]:
    """Turn whatever a damaged file raises into an error that names only the file."""
    try:
        with quietly():
            yield
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(f"{file} is truncated or corrupt. Copy it again.") from None


def read_dicom_header(file: Path | str) -> pydicom.Dataset:
    """Return all of a file but its pixels."""
    with reading(file):
        return pydicom.dcmread(file, stop_before_pixels=True)


def frame_count(header: pydicom.Dataset) -> int:
    """Return how many frames of a file have a place of their own."""
    return len(header.get("PerFrameFunctionalGroupsSequence") or [None])


def value(header: pydicom.Dataset, keyword: str, frame: int = 0) -> Any:
    """Return a frame's value for a classic keyword, wherever the file keeps it; or None."""
    group, inner = _GROUPS.get(keyword, ("", ""))
    places = (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0))
    for place, index in places if group else ():
        items = header.get(place) and header.get(place)[index].get(group)
        if items and inner in items[0]:
            return items[0].get(inner)
    return header.get(keyword)


def values(header: pydicom.Dataset, keyword: str, frame: int = 0) -> list[Any]:
    """Return a frame's values for a keyword that may have several, or one, or none."""
    found = value(header, keyword, frame)
    if found is None or found == "":
        return []
    return [found] if isinstance(found, str | float | int) else list(found)


def number(header: pydicom.Dataset, keyword: str, frame: int = 0) -> float:
    """Return a frame's number for a keyword; zero where it has none."""
    return float(next(iter(values(header, keyword, frame)), 0))


def study_moment(file: Path | str) -> str:
    """Return a file's study date and time as text that sorts by time; empty if it has no date."""
    header = read_dicom_header(file)
    with reading(file):
        date, time = (str(header.get(keyword) or "") for keyword in ("StudyDate", "StudyTime"))
    return date + time if date.isdigit() and int(date) else ""
