"""DICOM series to NIfTI, by dcm2niix."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dcm2niix
import nibabel as nib

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.nifti import as_nifti, read_volume
from glioseg.transforms.core.sequences import TITLES


def with_converted_series(item: Mapping[str, Any]) -> dict[str, Any]:
    """Return the item with images in memory in place of its DICOM files."""
    pairs = zip(item["sequences"], item["dicom"], strict=True)
    return {**item, "image": [_converted(name, files) for name, files in pairs]}


def _converted(sequence: str, files: list[str]) -> nib.Nifti1Image:
    with TemporaryDirectory() as folder:
        for number, file in enumerate(files):
            shutil.copyfile(file, Path(folder, f"{number}.dcm"))
        # Its output can name the patient, so it is only searched, never shown.
        options = ["-g", "i", "-b", "n", "-z", "n", "-f", "scan", "-o", folder, folder]
        run = dcm2niix.main(options, capture_output=True, text=True, errors="replace")
        scans = list(Path(folder).glob("*.nii"))
        uneven = "Interslice distance varies" in run.stdout or "Missing images" in run.stdout
        if run.returncode or uneven or len(scans) != 1:
            raise InputError(
                f"the {TITLES[sequence]} series of {files[0]} is not one whole volume: slices are "
                "missing, corrupt or of several echoes. Copy it again, or use --series."
            )
        volume, header = read_volume(scans[0])
    return as_nifti(volume, header.forms, header.form_codes)
