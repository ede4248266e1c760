"""A case's aligned and stripped scans, as files that any BraTS tool takes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glioseg.pipeline.measuring.masks import SCANS
from glioseg.pipeline.measuring.stamps import stamped
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.nifti import as_nifti, gzipped
from glioseg.transforms.core.scans import Scans

_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
_LIKE_TEMPLATES = ("t1", "t1ce", "t2", "flair")  # most templates are T1-weighted
_MIN_SHARE_ON_TEMPLATE = 0.75
_MAX_SHARE_CUT_OFF = 0.01


class SavedScans(NamedTuple):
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
    header = (template or scans).header
    grid = (
        header.grid if template or header.grid.holds(scans.reference.grid) else scans.reference.grid
    )
    motion = _from_template(template, scans) if template else np.eye(4)

    def moved(volume: Volume) -> Volume:
        return Volume(volume.voxels, np.linalg.solve(motion, volume.affine))

    def images() -> Iterator[tuple[str, np.ndarray]]:
        yield from ((name, moved(scan).interpolated(grid)) for name, scan in scans.volumes.items())
        yield "brainmask", brain.astype(np.uint8)
        yield "seg", moved(labels).on(grid, order=0)

    whole = scans.brain()
    brain, files = moved(whole).on(grid, order=0), {}
    for role, voxels in images():
        image = as_nifti(Volume(voxels, grid.affine), header.forms, header.form_codes)
        files[scan_name(case, role)] = gzipped(
            stamped(image) if role == "seg" and not edited else image
        )
    for name in scans.volumes:
        files[scan_name(case, name, ".tfm")] = itk_transform(
            scans.motions.get(name, np.eye(4)) @ motion
        )
    return SavedScans(files, _fit_warnings(whole, brain, template.reference) if template else [])


def itk_transform(motion: np.ndarray) -> bytes:
    """Return a 4x4 map between RAS points as ITK's text file, whose points are LPS."""
    lps = _RAS_TO_LPS @ motion @ _RAS_TO_LPS
    parameters = " ".join(map(repr, [*lps[:3, :3].ravel().tolist(), *lps[:3, 3].tolist()]))
    return (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0 0\n"
    ).encode()


def _from_template(template: Scans, scans: Scans) -> np.ndarray:
    from glioseg.transforms.scanner.alignment import rigid_motion

    scan = next(scans.volumes[name] for name in _LIKE_TEMPLATES if name in scans.volumes)
    try:
        return rigid_motion(template.reference, scan, same_head=False)
    except InputError as error:
        raise InputError(f"aligning it to the template failed: {error}.") from None


def _fit_warnings(whole: Volume, brain: np.ndarray, template: Volume) -> list[str]:
    """Compare the brain in its own space with the same brain on the template's grid."""
    count = np.count_nonzero(whole.voxels) * whole.grid.voxel_mm3 / template.grid.voxel_mm3
    cut_off = 1 - np.count_nonzero(brain) / count
    on_template = np.count_nonzero(template.voxels[brain]) / count
    checks = {
        f"In the saved scans, the template's grid cuts off {cut_off:.0%} of the brain.": (
            cut_off > _MAX_SHARE_CUT_OFF
        ),
        f"Only {on_template:.0%} of the brain lies on the template's: check the saved scans.": (
            on_template < _MIN_SHARE_ON_TEMPLATE
        ),
    }
    return [text for text, holds in checks.items() if holds]
