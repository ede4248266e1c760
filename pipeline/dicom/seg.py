"""A mask as a DICOM SEG that refers to its source series, by highdicom."""

import io
import re
from collections.abc import Sequence
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes

from glioseg import __version__
from glioseg.pipeline.dicom.headers import quietly, value
from glioseg.pipeline.dicom.stack import Stack, stack_of
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume

# In the order of their depths, which are then the segments' numbers.
_SEGMENTS = {
    "Oedema": codes.SCT.Edema,
    "Necrosis": codes.SCT.Necrosis,
    "Enhancing tumour": codes.SCT.Neoplasm,
}
# DICOM wants these present and valid, if only empty; anonymisers delete or garble them.
_REQUIRED = {
    **dict.fromkeys(("PatientID", "PatientName", "ReferringPhysicianName"), r".{0,64}"),
    **dict.fromkeys(("AccessionNumber", "StudyID"), r".{0,16}"),
    **dict.fromkeys(("PatientBirthDate", "StudyDate"), r"[1-9]\d{3}(0[1-9]|1[0-2])(?!00)[0-3]\d"),
    "StudyTime": r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?",
    "PatientSex": r"[MFO]",
}
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
_SERIES_NUMBER = 900


def encode_seg(depths: Volume, files: Sequence[str], binary: bool = False) -> bytes:
    """Return the file's bytes. It holds the source's patient and study fields, as DICOM demands.

    Args:
        depths: the (X, Y, Z) mask, on any grid.
        files: the series to refer to.
        binary: whether the mask says only where the whole tumour is.

    Raises:
        InputError: if the series' headers allow no SEG.
    """
    stack = stack_of(files)
    try:
        with quietly():
            seg = _segmentation(_sources(stack), depths.on(stack.grid, order=0).T, binary)
            _refer_to_own_frames(seg, stack)
            seg.save_as(buffer := io.BytesIO())
    except Exception:  # highdicom raises many kinds, and they quote the patient's fields
        raise InputError(f"the headers of {files[0]} are not fit for a SEG to refer to.") from None
    return buffer.getvalue()


def _sources(stack: Stack) -> list[pydicom.Dataset]:
    """Return the stack's headers, repaired to be as complete and as alike as highdicom wants."""
    frames, first = stack.frames, stack.frames[0]
    headers = list({frame.file: frame.header for frame in frames}.values())
    common = {keyword: first.header.get(keyword) or hd.UID() for keyword in _UIDS}
    for keyword, pattern in _REQUIRED.items():
        text = str(first.header.get(keyword) or "")
        common[keyword] = text if re.fullmatch(pattern, text) else ""
    step_mm = round(float(stack.grid.spacing_mm[2]), 4)
    measures = {
        "PixelSpacing": value(first.header, "PixelSpacing", first.index),
        "SliceThickness": value(first.header, "SliceThickness", first.index) or step_mm,
        "SpacingBetweenSlices": step_mm,
    }
    plane = {"ImageOrientationPatient": value(first.header, "ImageOrientationPatient", first.index)}
    for header in headers:
        header.update(_dataset(common))
        if groups := header.get("PerFrameFunctionalGroupsSequence"):
            header.PerFrameFunctionalGroupsSequence = [groups[frame.index] for frame in frames]
            header.NumberOfFrames = len(frames)
            shared = (header.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()])[0]
            shared.PixelMeasuresSequence = [_dataset(measures)]
            shared.PlaneOrientationSequence = [_dataset(plane)]
            header.SharedFunctionalGroupsSequence = [shared]
        else:
            header.update(_dataset(measures | plane))
    return headers


def _dataset(fields: dict[str, Any]) -> pydicom.Dataset:
    dataset = pydicom.Dataset()
    dataset.update(fields)  # type: ignore[arg-type]
    return dataset


def _refer_to_own_frames(seg: hd.seg.Segmentation, stack: Stack) -> None:
    """Turn numbers among the stack's frames into numbers among those of the enhanced file."""
    frames, groups = stack.frames, seg.PerFrameFunctionalGroupsSequence
    derivations = [each for group in groups for each in group.get("DerivationImageSequence", ())]
    sources = [each.SourceImageSequence[0] for each in derivations]
    # Segments share these items, so every number is read before any is changed.
    for source, number in [(source, source.get("ReferencedFrameNumber")) for source in sources]:
        if number:
            source.ReferencedFrameNumber = frames[number - 1].index + 1


def _segmentation(
    sources: list[pydicom.Dataset], slices: np.ndarray, binary: bool
) -> hd.seg.Segmentation:
    algorithm = hd.AlgorithmIdentificationSequence(
        "glioseg", codes.DCM.ArtificialIntelligence, __version__
    )
    segments = {"Whole tumour": codes.SCT.Neoplasm} if binary else _SEGMENTS
    descriptions = [
        hd.seg.SegmentDescription(
            number, label, codes.SCT.MorphologicallyAbnormalStructure, code, "AUTOMATIC", algorithm
        )
        for number, (label, code) in enumerate(segments.items(), 1)
    ]
    return hd.seg.Segmentation(
        sources,
        np.ascontiguousarray(slices, np.uint8),
        "BINARY",
        descriptions,
        series_instance_uid=hd.UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="glioseg",
        manufacturer_model_name="glioseg",
        software_versions=__version__,
        device_serial_number="0",
        omit_empty_frames=bool(slices.any()),
        series_description="glioseg: research use only",
    )
