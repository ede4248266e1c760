"""The files that one segmented case becomes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import nibabel as nib
import numpy as np

from glioseg.pipeline.inference.model import Segmentation
from glioseg.pipeline.reports.pictures import case_picture, planes_picture, shown_channel
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import parse_scheme, read_mask
from glioseg.transforms.core.nifti import gzipped
from glioseg.transforms.core.sequences import REFERENCE_ORDER, TITLES
from glioseg.transforms.tensors import plain, recorded_grid, to_volume


def encode_products(
    item: Mapping[str, Any], data: Mapping[str, Any], result: Segmentation, pictures: bool
) -> dict[str, bytes]:
    """Return each file's bytes, by the kinds of `MaskFolder`."""
    files = {"mask": gzipped(result.mask)}
    depths = Volume(result.scheme.to_depths(np.asanyarray(result.mask.dataobj)), result.mask.affine)
    if result.probabilities:
        files["probabilities"] = gzipped(_in_bytes(result.probabilities))
    if "dicom" in item:
        from glioseg.pipeline.dicom.seg import encode_seg

        reference = next(name for name in REFERENCE_ORDER if name in result.sequences)
        series = item["dicom"][item["sequences"].index(reference)]
        files["seg"] = encode_seg(depths, series, binary=bool(result.scheme.tumour))
    if pictures:
        files["picture"] = _tumour_picture(item, data, depths, len(result.scheme.regions))
    if pictures and "review" in data:
        files["review"] = _review_picture(data["review"])
    return files


def _in_bytes(probabilities: nib.Nifti1Image) -> nib.Nifti1Image:
    """Store probabilities in 255 steps, which readers scale back to 0..1."""
    steps = np.rint(np.asanyarray(probabilities.dataobj) * 255).astype(np.uint8)
    image = nib.Nifti1Image(steps, probabilities.affine, probabilities.header, dtype=np.uint8)
    image.header.set_slope_inter(1 / 255, 0)
    return image


def _tumour_picture(
    item: Mapping[str, Any], data: Mapping[str, Any], depths: Volume, regions: int
) -> bytes:
    image = np.atleast_3d(shown_channel(plain(data["image"]).numpy()))
    scan = Volume(image, recorded_grid(data["image"], "view").resized(image.shape).affine)
    truth = None
    if "label" in item and "label_scheme" in item:
        with suppress(InputError):  # a mask is not needed here, so a bad one fails nothing
            truth = read_mask(item["label"], parse_scheme(item["label_scheme"]))
    return case_picture(scan, depths, truth, regions)


def _review_picture(review: Mapping[str, Any]) -> bytes:
    """Draw one brain outline on every sequence: a bad alignment or extraction then stands out."""
    volumes = {name: to_volume(tensor) for name, tensor in review.items()}
    volumes = {name: Volume(volume.voxels[0], volume.affine) for name, volume in volumes.items()}
    brain = volumes.pop("brain")
    centre = [int(np.mean(indices)) for indices in np.nonzero(brain.voxels)]
    centre[0] -= 12  # beside the midline, where a sagittal plane would show only fluid
    rows = [(f"{TITLES[name]}, brain outline", scan, brain) for name, scan in volumes.items()]
    return planes_picture(rows, brain.grid, centre)
