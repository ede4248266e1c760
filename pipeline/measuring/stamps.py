"""A mark in a mask's header, by which a model's own mask is known wherever it is copied."""

import hashlib
from pathlib import Path

import nibabel as nib
import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.core.nifti import read_header, read_volume

_PREFIX = "glioseg mask "


def stamp_of(labels: Volume) -> str:
    """Return a text that identifies (X, Y, Z) labels, however a viewer crops or reorients them."""
    tumour = labels.cropped(bounding_box(labels.voxels) or (slice(0, 1),) * 3)
    grid = tumour.grid.canonical()
    voxels = np.ascontiguousarray(tumour.on(grid), np.uint8)
    return _PREFIX + hashlib.sha256(str(grid.shape).encode() + voxels.tobytes()).hexdigest()[:32]


def stamped(mask: nib.Nifti1Image) -> nib.Nifti1Image:
    """Return the mask with its stamp as the header's description."""
    result = nib.Nifti1Image(mask.dataobj, mask.affine, mask.header)
    result.header["descrip"] = stamp_of(Volume(np.asanyarray(mask.dataobj), mask.affine))
    return result


def was_edited(path: Path) -> bool | None:
    """Tell whether a file's voxels have changed since it was stamped; None if it has no stamp."""
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        return None
    try:
        read_header(path)  # nibabel would trust a damaged header
        stamp = nib.load(path).header["descrip"].item().decode(errors="replace")
        if not stamp.startswith(_PREFIX):
            return None
        volume, _ = read_volume(path)
    except InputError:  # whoever reads the mask reports that
        return None
    return stamp != stamp_of(Volume(volume.voxels[0], volume.affine))


def is_model_output(path: Path) -> bool:
    """Tell whether a file is a mask that `glioseg segment` wrote, with no voxel changed."""
    return was_edited(path) is False
