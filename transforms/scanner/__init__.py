"""Judging scans by their voxels, and bringing them from the scanner to BraTS's form.

The checks need no torch. Aligning scans and stripping skulls need the `scanner` extra.
"""

from .edge import mask_warnings
from .prepare import CHECKS, PrepareScans, brain_of, has_skull, refuse_skull

__all__ = ["CHECKS", "PrepareScans", "brain_of", "has_skull", "mask_warnings", "refuse_skull"]
