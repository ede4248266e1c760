"""BraTS 2023's lesion-wise scores for glioma."""

import cc3d
import numpy as np

from glioseg.pipeline.scoring.surfaces import EMPTY_HD95_MM, Surface, hd95_mm
from glioseg.transforms.core.geometry import bounding_box

DILATIONS = 3
MAX_IGNORED_MM3 = 50


def lesion_scores(
    pred: np.ndarray, truth: np.ndarray, surfaces: tuple[Surface, Surface], voxel_mm3: float
) -> dict[str, float]:
    """Score two boolean masks lesion by lesion; with nothing to count, Dice is 1 and HD95 is 0.

    Args:
        surfaces: those of the prediction and of the truth.
    """
    components, count = cc3d.connected_components(np.pad(pred, 1), return_N=True)
    sizes = np.bincount(components[components > 0], minlength=count + 1)
    box = bounding_box(truth, margin=DILATIONS) or (slice(0, 1),) * 3
    zones, lesions = cc3d.connected_components(_dilated(truth[box]), return_N=True)
    near = components[1:-1, 1:-1, 1:-1][box]
    touching = (zones > 0) & (near > 0)
    pairs = np.unique(zones[touching].astype(np.int64) * (count + 1) + near[touching])
    zone_of_pair, component_of_pair = np.divmod(pairs, count + 1)
    true_sizes = np.bincount(zones[truth[box]], minlength=lesions + 1)
    overlaps = np.bincount(zones[truth[box] & pred[box]], minlength=lesions + 1)

    pred_owners = surfaces[0].labels_in(components)
    padding = [
        (side.start + 1, n - side.stop + 1) for side, n in zip(box, truth.shape, strict=True)
    ]
    true_owners = surfaces[1].labels_in(np.pad(zones, padding))
    dice, distances, found = [], [], 0
    for lesion in np.flatnonzero(true_sizes * voxel_mm3 > MAX_IGNORED_MM3 + 1e-3):
        matched = component_of_pair[zone_of_pair == lesion]
        found += bool(len(matched))
        dice.append(2 * overlaps[lesion] / (true_sizes[lesion] + sizes[matched].sum()))
        predicted = surfaces[0].part(np.isin(pred_owners, matched))
        distances.append(hd95_mm(predicted, surfaces[1].part(true_owners == lesion)))
    false = count - len(np.unique(component_of_pair))
    counted = len(dice) + false
    return {
        "lesion_dice": float(sum(dice) / counted) if counted else 1.0,
        "lesion_hd95_mm": (sum(distances) + false * EMPTY_HD95_MM) / max(counted, 1),
        "lesions_found": found,
        "lesions_false": false,
        "lesions_missed": len(dice) - found,
    }


def _dilated(mask: np.ndarray) -> np.ndarray:
    """Dilate with the 18-neighbour element, as the union of three 3x3 squares.

    `scipy.ndimage.binary_dilation` gives the same, but takes longer than all the other scoring.
    """
    for _ in range(DILATIONS):
        along_x, along_y = _widened(mask, 0), _widened(mask, 1)
        mask = _widened(along_x, 1) | _widened(along_x | along_y, 2)
    return mask


def _widened(mask: np.ndarray, axis: int) -> np.ndarray:
    result = mask.copy(order="K")
    source, target = mask.swapaxes(0, axis), result.swapaxes(0, axis)
    target[1:] |= source[:-1]
    target[:-1] |= source[1:]
    return result
