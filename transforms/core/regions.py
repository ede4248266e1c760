"""From labels to the regions that a network learns, and from its probabilities back."""

from collections.abc import Sequence

import numpy as np

from glioseg.transforms.core.geometry import Grid, Volume, bounding_box
from glioseg.transforms.core.labels import (
    DEFAULT_SCHEME,
    NETWORK_REGIONS,
    REGION_DEPTHS,
    SCHEMES,
    UNKNOWN,
    LabelScheme,
    parse_scheme,
)
from glioseg.transforms.core.planes import sigmoid


def labels_to_regions(
    labels: np.ndarray, scheme: LabelScheme, regions: Sequence[str] = NETWORK_REGIONS
) -> np.ndarray:
    """Return (R, ...) uint8 of 0 and 1, a channel for each region, for 2D or 3D labels.

    A region that the scheme says nothing of, such as the core of a binary mask, is `UNKNOWN`
    inside the tumour and 0 outside it.
    """
    depths = scheme.to_depths(np.atleast_3d(labels)).reshape(labels.shape)
    channels = [
        depths >= REGION_DEPTHS[region]
        if region in scheme.regions
        else (depths > 0) * np.uint8(UNKNOWN)
        for region in regions
    ]
    return np.stack(channels, dtype=np.uint8)


def region_probabilities(logits: np.ndarray, regions: int) -> np.ndarray:
    """Return (R, ...) probabilities of WT alone, or of TC, WT and ET.

    Args:
        logits: (R, ...) of those regions, or (R + 1, ...) of classes. Two classes are background
            and tumour; four are background, necrosis, oedema and enhancing tumour.
        regions: R.
    """
    if len(logits) == regions:
        return sigmoid(logits)
    classes = np.exp(logits - logits.max(axis=0))
    classes /= classes.sum(axis=0)
    if regions == 1:
        return classes[1:]
    _, necrosis, oedema, enhancing = classes
    core = necrosis + enhancing
    by_region = {"TC": core, "WT": np.minimum(core + oedema, 1), "ET": enhancing}
    return np.stack([by_region[region] for region in NETWORK_REGIONS])


def regions_to_depths(probabilities: np.ndarray, regions: Sequence[str]) -> np.ndarray:
    """Threshold (R, ...) probabilities at a half. A region counts only inside the one around it."""
    depths = np.zeros_like(probabilities[0], np.uint8)
    for region in sorted(regions, key=REGION_DEPTHS.__getitem__):
        inside = depths == REGION_DEPTHS[region] - 1
        depths += inside & (probabilities[regions.index(region)] > 0.5)
    return depths


def restore_mask(
    probabilities: Volume, grid: Grid, scheme: LabelScheme, regions: Sequence[str] = NETWORK_REGIONS
) -> Volume:
    """Return (X, Y, Z) uint8 labels on a grid, from (R, X, Y, Z) probabilities on any other.

    The probabilities are interpolated before they are thresholded, and count as zero beyond
    their own grid.
    """
    labels = np.zeros(grid.shape, np.uint8, order="F")
    if box := bounding_box(probabilities.voxels[regions.index("WT")] > 0.5, margin=2):
        tumour = probabilities.cropped(box)
        place = grid.box_around(tumour.grid)
        labels[place] = scheme.to_labels(regions_to_depths(tumour.on(grid.cropped(place)), regions))
    return Volume(labels, grid.affine)


def output_scheme(declared: str | None, regions: Sequence[str] = NETWORK_REGIONS) -> LabelScheme:
    """Return the scheme to write: the case's own if it can hold the regions, or else 1/2/4.

    A whole tumour alone is 0/1.
    """
    if len(regions) == 1:
        return SCHEMES["binary"]
    scheme = parse_scheme(declared) if declared else DEFAULT_SCHEME
    return scheme if set(regions) <= set(scheme.regions) else DEFAULT_SCHEME
