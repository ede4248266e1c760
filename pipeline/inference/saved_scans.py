"""A case's aligned and stripped scans, as files that any BraTS tool takes."""

from typing import NamedTuple

import numpy as np

from glioseg.pipeline.files import SCANS
from glioseg.pipeline.measuring.stamps import stamped
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.nifti import as_nifti, gzipped
from glioseg.transforms.core.scans import Scans
from glioseg.transforms.scanner.agreement import moved

_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])


class SavedScans(NamedTuple):
    """A case's encoded scans, and any doubts about how they fit the template."""

    files: dict[str, bytes]  # by their paths in the folder of masks
    warnings: list[str]


def scan_name(case: str, role: str, ending: str = ".nii.gz") -> str:
    """Return a file's path in the folder of masks. The layout is that of BraTS 2020."""
    return f"{SCANS}/{case}/{case}_{role}{ending}"


def encode_scans(
    case: str, scans: Scans, labels: Volume, edited: bool, template: Scans | None
) -> SavedScans:
    """Put the scans, the brain and the tumour on one grid, with each scan's transform.

    Args:
        scans: as they were prepared for the network, before any scaling of their intensities.
        labels: the (X, Y, Z) tumour mask.
        edited: whether that is a corrected mask, which is not stamped as the model's.
        template: one image, whose space and grid they take. Without it, they keep their own.

    Raises:
        InputError: they could not be aligned to the template.
    """
    header, motion = scans.header, np.eye(4)
    warnings: list[str] = []
    # Scans that were aligned or stripped have left the mask's grid for one of 1 mm.
    grid = header.grid if header.grid.holds(scans.reference.grid) else scans.reference.grid
    if template:
        from glioseg.pipeline.inference.template import place_on_template

        header, grid = template.header, template.header.grid
        motion, warnings = place_on_template(scans, template.reference)
    files, brain = {}, scans.brain()
    masks = {"brainmask": Volume(brain.voxels.astype(np.uint8), brain.affine), "seg": labels}
    for role, volume in (scans.volumes | masks).items():
        placed = moved(volume, motion)
        voxels = placed.on(grid, order=0) if role in masks else placed.interpolated(grid)
        image = as_nifti(Volume(voxels, grid.affine), header.forms, header.form_codes)
        is_model_s = role == "seg" and not edited
        files[scan_name(case, role)] = gzipped(stamped(image) if is_model_s else image)
    for name in scans.volumes:
        to_file = scans.motions.get(name, np.eye(4)) @ motion
        files[scan_name(case, name, ".tfm")] = itk_transform(to_file)
    return SavedScans(files, warnings)


def itk_transform(motion: np.ndarray) -> bytes:
    """Return a 4x4 map between RAS points as ITK's text file, whose points are LPS."""
    lps = _RAS_TO_LPS @ motion @ _RAS_TO_LPS
    parameters = " ".join(map(repr, [*lps[:3, :3].ravel().tolist(), *lps[:3, 3].tolist()]))
    return (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0 0\n"
    ).encode()
