"""Writing phantoms as DICOM series, classic and enhanced."""

import numpy as np
import pydicom
from pydicom.uid import (
    EnhancedMRImageStorage,
    ExplicitVRLittleEndian,
    MRImageStorage,
    generate_uid,
)

PATIENT = {"PatientName": "Zzyzx", "PatientID": "ID90210", "PatientBirthDate": "19551105"}
PLANE = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
MEASURES = {"PixelSpacing": [1, 1], "SliceThickness": 1}


def dataset(**fields):
    """Return a data set of the fields that are not None."""
    result = pydicom.Dataset()
    with pydicom.config.disable_value_validation():
        result.update({key: value for key, value in fields.items() if value is not None})
    return result


def _series(number, description):
    return PATIENT | {
        **{"Modality": "MR", "StudyInstanceUID": "1.2.3.4", "FrameOfReferenceUID": "1.2.3.5"},
        **{"SeriesInstanceUID": generate_uid(), "SeriesNumber": number},
        "SeriesDescription": description,
    }


def _position(image, index):
    to_lps = np.diag([-1, -1, 1, 1]) @ image.affine
    return {"ImagePositionPatient": (to_lps @ [0, 0, index, 1])[:3].tolist()}


def _save(folder, pixels, fields):
    folder.mkdir(parents=True, exist_ok=True)
    file = dataset(**fields)
    file.file_meta = pydicom.dataset.FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16)
    file.save_as(path := folder / file.SOPInstanceUID[-12:], enforce_file_format=True)
    return path


def write_series(folder, image, number, description, **fields):
    """Write an LPS image as MR slices, under names that say nothing of their order.

    A field that is None is left out. Returns the files, from the lowest slice up.
    """
    common = _series(number, description) | PLANE | MEASURES | {"SOPClassUID": MRImageStorage}
    return [
        _save(folder, pixels, common | _position(image, n) | {"InstanceNumber": n + 1} | fields)
        for n, pixels in enumerate(np.asanyarray(image.dataobj).T)
    ]


def write_enhanced(folder, echoes, number, description, **shared):
    """Write images by their echo time as one file, with the geometry by frame as Siemens has it."""
    frames = [
        (ms, image, n)
        for n in range(next(iter(echoes.values())).shape[2])[::-1]
        for ms, image in echoes.items()
    ]
    groups = [
        dataset(
            PlanePositionSequence=[dataset(**_position(image, index))],
            PlaneOrientationSequence=[dataset(**PLANE)],
            PixelMeasuresSequence=[dataset(**MEASURES)],
            MREchoSequence=[dataset(EffectiveEchoTime=float(echo_ms))],
        )
        for echo_ms, image, index in frames
    ]
    fields = _series(number, description) | {
        "SOPClassUID": EnhancedMRImageStorage,
        "PerFrameFunctionalGroupsSequence": groups,
        "SharedFunctionalGroupsSequence": [
            dataset(**{name: [dataset(**group)] for name, group in shared.items()})
        ],
    }
    pixels = np.stack([np.asanyarray(image.dataobj)[..., n].T for _, image, n in frames])
    return [_save(folder, pixels, fields)]
