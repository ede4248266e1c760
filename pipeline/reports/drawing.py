"""Grey levels, contours and their colours, in the radiological convention."""

from collections.abc import Iterable

import numpy as np

from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import REGION_DEPTHS

# The regions take Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    "WT": "#56b4e9",
    "TC": "#f0e442",
    "ET": "#ff6d1f",
    "missed": "#19d98c",
    "extra": "#ff5cd6",
    "brain": "#b79cff",
}
KEY = {
    "WT": "whole tumour (WT)",
    "TC": "core (TC)",
    "ET": "enhancing (ET)",
    "missed": "only in the truth",
    "extra": "not in the truth",
    "brain": "brain outline",
}
TINTS = ("missed", "extra")  # these fill an area; the others are contours

# Where in the window the brain's median may lie. Bright vessels would else make a T1ce murky, and
# on a pale brain contours and bright lesions are lost.
_MEDIAN_SHARES = (0.35, 0.55)
_DARKEST, _BRIGHTEST = 12, 245  # the levels of the window's ends: tissue is never quite black
_SAMPLED = 100_000  # voxels, for a window
_CHUNK = 100_000  # voxels that are scaled at a time, to stay in the processor's cache


def shown_channel(image: np.ndarray) -> np.ndarray:
    """Return the last channel that is not blank: FLAIR, where a case has it."""
    return next((channel for channel in image[::-1] if channel.any()), image[-1])


def greys(scan: np.ndarray) -> np.ndarray:
    """Return uint8 grey levels, under one window, for a slice or volume with a zero background."""
    step = max(round((scan.size / _SAMPLED) ** (1 / scan.ndim)), 1)
    sample = scan[(slice(None, None, step),) * scan.ndim]
    sample = sample if sample.any() else scan
    low, high = _window(sample[sample != 0]) if sample.any() else (0, 1)
    gain = (_BRIGHTEST - _DARKEST) / (high - low)
    levels = np.empty(scan.shape, np.uint8, order="F")
    count = max(_CHUNK // scan[..., 0].size, 1)
    for start in range(0, scan.shape[-1], count):
        part = scan[..., start : start + count]
        scaled = np.multiply(part, gain, dtype=np.float32)
        scaled += np.float32(_DARKEST - low * gain)
        np.clip(scaled, 1, 255, out=scaled)
        scaled *= part != 0
        levels[..., start : start + count] = scaled
    return levels


def _window(tissue: np.ndarray) -> tuple[float, float]:
    low, median, bright, high = np.percentile(tissue, (0.5, 50, 99.5, 99.9)).tolist()
    if low == high:
        return low - abs(low), high + abs(high)
    most, least = (low + (median - low) / share for share in _MEDIAN_SHARES)
    high = max(min(high, most), least, bright) if median > low else high
    return low, high


def grey_volume(scan: Volume) -> Volume:
    """Return a scan's `greys`, in its place."""
    return Volume(greys(scan.voxels), scan.affine)


def outlined(scan: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) uint8: a slice with each region's contour."""
    picture = np.repeat(greys(scan)[..., None], 3, axis=2)
    draw_regions(picture, depths, REGION_DEPTHS)
    return picture


def draw_regions(picture: np.ndarray, depths: np.ndarray, regions: Iterable[str]) -> None:
    """Draw the contours of regions, given as (H, W) depths, into an (H, W, 3) picture."""
    for region in regions:
        # An enhancing rim shares its edge with the core, and is often a few pixels thin.
        draw_contour(picture, depths >= REGION_DEPTHS[region], region, thin=region == "ET")


def draw_contour(picture: np.ndarray, inside: np.ndarray, colour: str, thin: bool = False) -> None:
    """Colour both sides of an (H, W) mask's edge, or the inner if `thin`, by a name in COLOURS."""
    around = np.pad(inside, 1)
    edge = (around[:-2, 1:-1] != inside) | (around[2:, 1:-1] != inside)
    edge |= (around[1:-1, :-2] != inside) | (around[1:-1, 2:] != inside)
    picture[edge & inside if thin else edge] = _rgb(colour)


def draw_tint(picture: np.ndarray, inside: np.ndarray, colour: str) -> None:
    """Tint an (H, W) mask's pixels, by a name in COLOURS, so that the scan still shows."""
    picture[inside] = 0.55 * picture[inside] + 0.45 * _rgb(colour)


def upright(plane: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Turn a RAS plane that cuts `axis` into rows and columns, as a radiologist views it."""
    return plane.squeeze(axis).T[::-1, ::-1]


def _rgb(colour: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(COLOURS[colour][1:]), np.uint8)
