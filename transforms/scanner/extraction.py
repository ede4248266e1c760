"""Finding the brain in a head, by deepbet."""

import nibabel as nib
import numpy as np
from deepbet import BrainExtraction

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume

EXTRACTION_ORDER = ("t1", "t1ce", "flair", "t2")  # deepbet was trained on T1
_PLAUSIBLE_ML = (600, 2300)


def brain_mask(head: Volume) -> np.ndarray:
    """Return the brain of an (X, Y, Z) scan with cubic voxels in RAS order."""
    try:
        _, mask, _ = BrainExtraction(no_gpu=True).run(nib.Nifti1Image(head.voxels, head.affine))
        brain = np.asanyarray(mask.dataobj) > 0
    except (AssertionError, ValueError):  # its ways of saying that it found nothing
        brain = np.zeros(head.voxels.shape, bool)
    volume_ml = np.count_nonzero(brain) * head.grid.voxel_mm3 / 1000
    if not _PLAUSIBLE_ML[0] <= volume_ml <= _PLAUSIBLE_ML[1]:
        raise InputError(
            f"brain extraction found {volume_ml:.0f} mL, which is no adult brain. Strip the skull "
            "with another tool; if it is stripped already, set --skull stripped."
        )
    return brain
