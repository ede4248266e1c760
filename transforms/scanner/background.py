"""Clearing the air around a brain, so that its non-zero voxels are the brain."""

import numpy as np
from scipy import ndimage

from glioseg.transforms.core.components import components
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.scanner.outline import Outline, outline_of

_TRACE = 0.012  # of the brightest tissue: fainter voxels are noise or ringing, or rare fluid
_MAX_TRACES = 0.04  # for each voxel of tissue, in a clean scan
_CLEARED = 0.03  # of the brightest tissue


def trace_share(outline: Outline) -> float:
    """Return how many voxels are neither zero nor tissue, for each one that is tissue."""
    offsets = outline.sample - np.float32(outline.air)
    limit = max(4 * outline.noise, _TRACE * (outline.brightest - outline.air))
    # Z-scored tissue passes through zero, so there a trace must be fainter still.
    faint = (
        np.abs(offsets) < max(4 * outline.noise, limit / 4) if outline.signed else offsets < limit
    )
    return np.count_nonzero(faint & (outline.sample != 0)) / max(outline.sections[0].sum(), 1)


def has_clean_air(outline: Outline) -> bool:
    """Tell whether a scan is zero outside its tissue, with no noise and no ringing there."""
    return trace_share(outline) <= _MAX_TRACES


def cleared(outline: Outline) -> np.ndarray:
    """Return the outline's upright scan as (X, Y, Z) float32, with zeros for its air."""
    box = outline.in_scan(outline.box, margin=3)
    voxels = outline.scan.voxels[box] - np.float32(outline.air)
    limit = max(4 * outline.noise, _CLEARED * (outline.brightest - outline.air))
    signal = (np.abs(voxels) if outline.signed else voxels) > limit
    result = np.zeros_like(outline.scan.voxels, np.float32)
    result[box] = voxels * filled(ndimage.uniform_filter(signal * np.uint8(255), 3) > 127)
    return result


def without_noise(scan: Volume) -> Volume:
    """Return an (X, Y, Z) scan with its air at zero; one that has it there comes back itself."""
    outline = outline_of(scan)
    if has_clean_air(outline):
        return scan
    return Volume(Volume(cleared(outline), outline.scan.affine).on(scan.grid), scan.affine)


def filled(mask: np.ndarray) -> np.ndarray:
    """Return an (X, Y, Z) bool array with its cavities filled."""
    parts, _ = components(~np.pad(mask, 1), connectivity=6)
    return parts[1:-1, 1:-1, 1:-1] != parts[0, 0, 0]
