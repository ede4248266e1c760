"""A mask as a DICOM SEG that refers to its source series, by highdicom."""

import io
import warnings
from collections.abc import Sequence

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes

from glioseg import __version__
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume

# In the order of their depths, which are then the segments' numbers.
_SEGMENTS = {
    "Oedema": codes.SCT.Edema,
    "Necrosis": codes.SCT.Necrosis,
    "Enhancing tumour": codes.SCT.Neoplasm,
}
# DICOM wants these present, if only empty; anonymisers often delete them.
_REQUIRED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_LPS_TO_RAS = np.diag([-1, -1, 1, 1])
_SERIES_NUMBER = 900


def encode_seg(depths: Volume, files: Sequence[str], binary: bool = False) -> bytes:
    """Return the file's bytes. It holds the source's patient and study fields, as DICOM demands."""
    # These libraries' warnings and errors quote header values, the patient's name among them.
    with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        try:
            return _encode(depths, files, binary)
        except (ValueError, AttributeError, KeyError, TypeError):
            raise InputError(
                f"the headers of {files[0]} are too incomplete for a DICOM SEG to refer to. "
                "Convert the series with dcm2niix, and segment the NIfTI files."
            ) from None


def _encode(depths: Volume, files: Sequence[str], binary: bool) -> bytes:
    sources = [pydicom.dcmread(file, stop_before_pixels=True) for file in files]
    frames = []
    for source in sources:
        for keyword in _REQUIRED:
            source.setdefault(keyword, "")
        count = source.get("NumberOfFrames")
        for number in range(1, int(count) + 1) if count else [None]:
            to_lps = hd.spatial.PixelToReferenceTransformer.for_image(source, number).affine
            frame = Grid((source.Columns, source.Rows, 1), _LPS_TO_RAS @ to_lps)
            frames.append(depths.on(frame, order=0)[..., 0].T)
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
    seg = hd.seg.Segmentation(
        sources,
        np.stack(frames),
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
        series_description="glioseg: research use only",
    )
    buffer = io.BytesIO()
    seg.save_as(buffer)
    return buffer.getvalue()
