"""Placing a brain rigidly in a template's space."""

from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from glioseg.pipeline.measuring.brain import measure_brain
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.scans import Scans
from glioseg.transforms.scanner.agreement import moved
from glioseg.transforms.scanner.alignment import rigid_motion

_LIKE_TEMPLATES = ("t1", "t1ce", "t2", "flair")  # most templates are T1-weighted
_MIN_SHARE_ON_TEMPLATE = 0.75
_MAX_SHARE_CUT_OFF = 0.01
_MAX_MIDLINE_DEGREES = 8


class Placement(NamedTuple):
    """Where a brain lies in a template, and any doubts about that."""

    motion: np.ndarray  # 4x4, from a point of the template to the same anatomy in the scans
    warnings: list[str]


def place_on_template(scans: Scans, template: Volume) -> Placement:
    """Align stripped scans to an (X, Y, Z) template, or raise an InputError."""
    scan = next(scans.volumes[name] for name in _LIKE_TEMPLATES if name in scans.volumes)
    brain = scans.brain()
    ours, theirs = (np.array(measure_brain(volume).normal) for volume in (brain, template))
    # From a head that is both rolled and pitched, the search alone does not find its way.
    level = from_matvec(Rotation.align_vectors(ours, theirs)[0].as_matrix())
    try:
        motion = level @ rigid_motion(template, moved(scan, level), same_head=False)
    except InputError as error:
        raise InputError(f"aligning it to the template failed: {error}.") from None
    degrees = np.degrees(np.arccos(min(ours @ motion[:3, :3] @ theirs, 1)))
    return Placement(motion, _warnings(moved(brain, motion), template, degrees))


def _warnings(brain: Volume, template: Volume, midline_degrees: float) -> list[str]:
    inside = brain.on(template.grid, order=0)
    count = np.count_nonzero(brain.voxels) * brain.grid.voxel_mm3 / template.grid.voxel_mm3
    cut_off = 1 - np.count_nonzero(inside) / count
    shared = np.count_nonzero(template.voxels[inside]) / count
    checks = {
        f"In the saved scans, the template's grid cuts off {cut_off:.0%} of the brain.": (
            cut_off > _MAX_SHARE_CUT_OFF
        ),
        f"Check the saved scans: {shared:.0%} of the brain lies on the template's, and their "
        f"midlines differ by {midline_degrees:.0f} degrees.": (
            shared < _MIN_SHARE_ON_TEMPLATE or midline_degrees > _MAX_MIDLINE_DEGREES
        ),
    }
    return [text for text, holds in checks.items() if holds]
