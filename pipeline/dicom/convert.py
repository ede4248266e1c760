"""DICOM series to images in memory. Nothing is written, so no copy can be left behind."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pydicom

from glioseg.pipeline.dicom.headers import number, reading
from glioseg.pipeline.dicom.stack import Frame, Stack, stack_of
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.nifti import MAX_VOXELS, as_nifti
from glioseg.transforms.core.sequences import TITLES

_SCANNER_SPACE = np.array([1, 1])  # NIfTI's codes for the sform and the qform


def with_converted_series(item: Mapping[str, Any]) -> dict[str, Any]:
    """Return the item with images in memory for its DICOM files, and any `warnings` on them."""
    images, warnings = [], item.get("warnings", "").splitlines()
    for name, files in zip(item["sequences"], item["dicom"], strict=True):
        try:
            stack = stack_of(files)
            images.append(_as_image(read_stack(stack)))
        except InputError as error:
            raise InputError(f"its {TITLES[name]} can't be read: {error}") from None
        if stack.missing:
            warnings.append(
                f"By its headers, the {TITLES[name]} series lacks {stack.missing} slices at its "
                "ends. Copy it again."
            )
    return {**item, "image": images, "warnings": "\n".join(warnings)}


def read_series(files: Sequence[Path | str]) -> Volume:
    """Return a series' main volume, (X, Y, Z) float32."""
    return read_stack(stack_of(files))


def read_stack(stack: Stack) -> Volume:
    """Return a stack's voxels, (X, Y, Z) float32. Rows run upwards, as dcm2niix stores them."""
    grid, first = stack.grid, stack.frames[0].file
    if math.prod(grid.shape) > MAX_VOXELS:
        raise InputError(f"the series of {first} has {grid}; the limit is {MAX_VOXELS:,} voxels.")
    decoded = lru_cache(maxsize=2)(_decoded)

    def pixels(frame: Frame) -> np.ndarray:
        with reading(frame.file):
            stored, is_rescaled = decoded(frame.file)
            values = stored.reshape(-1, *frame.shape[::-1])[frame.index].astype(np.float32)
            if not is_rescaled:
                values *= number(frame.header, "RescaleSlope", frame.index) or 1
                values += number(frame.header, "RescaleIntercept", frame.index)
            return values

    slices = []
    for frame, *repeats in stack.places:
        slices.append(pixels(frame))
        if not all(np.array_equal(slices[-1], pixels(repeat)) for repeat in repeats):
            raise InputError(
                f"the series of {first} holds several volumes, as a dynamic or a diffusion scan "
                "does. Choose another with --series."
            )
    upwards = nib.affines.from_matvec(np.diag([1, -1, 1]), [0, grid.shape[1] - 1, 0])
    return Volume(np.stack([rows[::-1] for rows in slices]).T, grid.affine @ upwards)


def _decoded(file: Path) -> tuple[np.ndarray, bool]:
    """Return a file's pixels, and whether its slope and intercept have been applied."""
    dataset = pydicom.dcmread(file)
    if not dataset.file_meta.TransferSyntaxUID.is_compressed:
        return dataset.pixel_array, False
    import SimpleITK as sitk  # pydicom needs a plugin for each codec; this has them built in

    return sitk.GetArrayFromImage(sitk.ReadImage(file, imageIO="GDCMImageIO")), True


def _as_image(volume: Volume) -> nib.Nifti1Image:
    return as_nifti(volume, np.stack([np.eye(4)] * 2), _SCANNER_SPACE)
