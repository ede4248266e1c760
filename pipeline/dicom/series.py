"""Finding DICOM series, and telling which sequence each is from its metadata."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path

import pydicom
from pydicom.errors import InvalidDicomError

from glioseg.pipeline.cases.case import Case, CaseList, Problem
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.sequences import SEQUENCES, TITLES, sequence_in, words

_TAGS = (
    *("StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "Modality"),
    *("ProtocolName", "ImageType", "ContrastBolusAgent", "NumberOfFrames", "PatientName"),
    *("PatientID", "PatientBirthDate", "RepetitionTime", "EchoTime", "InversionTime"),
)
_MIN_SLICES = 10
_OTHER_KINDS = (
    r"\b(loc|localizer|scout|survey|dwi|dti|diffusion|adc|swi|star|perf\w*|bold|mip|sub)\b|t2\*"
)


@dataclass(frozen=True)
class Series:
    files: tuple[Path, ...]
    number: str
    description: str  # with the patient's identifiers taken out
    sequence: str | None

    def __str__(self) -> str:
        return f"series {self.number} ({self.description})"


@pydicom.config.disable_value_validation()  # its warnings would quote the patient's fields
def find_studies(paths: Iterable[Path], root: Path, chosen: Mapping[str, str]) -> CaseList:
    """Make a case of each MR study, named for its folder. `chosen` maps sequences to numbers."""
    studies: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    headers: dict[str, pydicom.Dataset] = {}
    problems = []
    for path in paths:
        try:
            header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(_TAGS))
        except (InvalidDicomError, EOFError, OSError, ValueError):
            problems.append(Problem(path.parent.name, f"{path} is corrupt. Copy it again."))
            continue
        if header.get("Modality") == "MR" and "SeriesInstanceUID" in header:
            studies[header.get("StudyInstanceUID", "")][header.SeriesInstanceUID].append(path)
            headers.setdefault(header.SeriesInstanceUID, header)
    cases = []
    for study in studies.values():
        series = [_described(files, headers[uid]) for uid, files in study.items()]
        folder = Path(commonpath([path.parent for each in series for path in each.files]))
        name = "_".join(folder.relative_to(root).parts) or root.name
        try:
            cases.append(_case(name, series, chosen))
        except InputError as error:
            problems.append(Problem(name, str(error)))
    return CaseList(cases, problems)


def _described(files: Sequence[Path], header: pydicom.Dataset) -> Series:
    text = str(header.get("SeriesDescription") or header.get("ProtocolName") or "no description")
    slices = len(files) * int(header.get("NumberOfFrames") or 1)
    kinds = f"{text.lower()} {' '.join(words(text + ' ' + str(header.get('ImageType', ''))))}"
    sequence = (
        None if slices < _MIN_SLICES or re.search(_OTHER_KINDS, kinds) else _sequence(text, header)
    )
    for tag in ("PatientName", "PatientID", "PatientBirthDate"):
        for word in (word for word in words(str(header.get(tag, ""))) if len(word) > 1):
            text = re.sub(re.escape(word), "...", text, flags=re.IGNORECASE)
    return Series(tuple(files), str(header.get("SeriesNumber", "")), text, sequence)


def _sequence(text: str, header: pydicom.Dataset) -> str | None:
    try:
        sequence = sequence_in(text) or _by_timing(header)
    except InputError:  # such as "T1 FLAIR"
        sequence = _by_timing(header)
    agent = str(header.get("ContrastBolusAgent") or "").strip().lower()
    contrast = agent not in ("", "no", "none") and "pre" not in words(text)
    return "t1ce" if sequence == "t1" and contrast else sequence


def _by_timing(header: pydicom.Dataset) -> str | None:
    repetition_ms, echo_ms, inversion_ms = (
        float(header.get(tag) or 0) for tag in ("RepetitionTime", "EchoTime", "InversionTime")
    )
    if echo_ms >= 70 and repetition_ms >= 2000:
        return "flair" if inversion_ms >= 1500 else None if inversion_ms else "t2"
    short = 0 < repetition_ms <= 800 or 500 <= inversion_ms <= 1300
    return "t1" if 0 < echo_ms < 16 and short else None


def _case(name: str, series: Sequence[Series], chosen: Mapping[str, str]) -> Case:
    picked: dict[str, Series] = {}
    for sequence in SEQUENCES:
        number = chosen.get(sequence)
        free = [
            each
            for each in series
            if each.sequence == sequence and each.number not in chosen.values()
        ]
        candidates = [each for each in series if each.number == number] if number else free
        if len(candidates) > 1 or (not candidates and number not in (None, "none")):
            raise InputError(
                f"its {TITLES[sequence]} could be {' or '.join(map(str, candidates or series))}. "
                f"Pick one with --series {sequence}=NUMBER, or none with {sequence}=none."
            )
        picked |= {sequence: candidates[0]} if candidates else {}
    if not picked:
        listing = ", ".join(map(str, series))
        raise InputError(
            f"none of {listing} is a sequence that we know. Use --series flair=NUMBER."
        )
    if len(set(picked.values())) < len(picked):
        raise InputError("--series gives one series as two sequences.")
    choice = "; ".join(f"{TITLES[sequence]} is {each}" for sequence, each in picked.items())
    images = tuple(each.files[0] for each in picked.values())
    files = tuple(each.files for each in picked.values())
    return Case(name, images, tuple(picked), dicom=files, notes=f"{choice}.")
