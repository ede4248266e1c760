"""Scans with contours, in the radiological convention."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from glioseg.transforms.core.geometry import Grid, Volume, bounding_box
from glioseg.transforms.core.labels import REGION_DEPTHS

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"WT": "#56b4e9", "TC": "#f0e442", "ET": "#d55e00"}

_TILE = 300  # pixels
# By the RAS axis that a plane cuts: the sides of the patient at the picture's left and right.
_SIDES = {2: "RL", 1: "RL", 0: "AP"}
_FONT = ImageFont.load_default(15)


def shown_channel(image: np.ndarray) -> np.ndarray:
    """Return the last channel that is not blank: FLAIR, where a case has it."""
    return next((channel for channel in image[::-1] if channel.any()), image[-1])


def greys(scan: np.ndarray) -> np.ndarray:
    """Return uint8 grey levels for a scan whose background is zero."""
    tissue = scan != 0
    low, high = np.percentile(scan[tissue], [0.5, 99.8]) if tissue.any() else (0, 1)
    return (np.clip((scan - low) / max(high - low, 1e-6), 0, 1) * tissue * 235).astype(np.uint8)


def outlined(scan: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) uint8: a slice with each region's contour."""
    picture = np.repeat(greys(scan)[..., None], 3, axis=2)
    for region, depth in REGION_DEPTHS.items():
        inside = np.pad(depths >= depth, 1)
        around = [inside[:-2, 1:-1], inside[2:, 1:-1], inside[1:-1, :-2], inside[1:-1, 2:]]
        edge = (np.array(around) != inside[1:-1, 1:-1]).any(axis=0)
        picture[edge] = tuple(bytes.fromhex(COLOURS[region][1:]))
    return picture


def old_case_picture(
    scan: Volume | None, pred: Volume, truth: Volume | None = None, regions: int = 3
) -> bytes:
    """Return a WebP of three planes through the tumour, and the truth in a row below.

    The volumes may be on any grids. A prediction one slice thick is shown in that plane alone.
    With `regions=1`, only the whole tumour is drawn.
    """
    grid = pred.grid.canonical()
    masks = {"prediction": pred} | ({"truth": truth} if truth else {})
    masks = {key: Volume(np.minimum(m.voxels, regions), m.affine) for key, m in masks.items()}
    centre = _centre([mask.on(grid, order=0) for mask in reversed(masks.values())], grid)
    rows = [(title, scan, mask) for title, mask in masks.items()]
    return planes_picture(rows, grid, centre)


def planes_picture(
    rows: Sequence[tuple[str, Volume | None, Volume]], grid: Grid, centre: Sequence[int]
) -> bytes:
    """Draw each (title, scan, depths) in the planes of a RAS grid that meet at a voxel."""
    frame = _frame(rows[0][1], grid)
    axes = [axis for axis in _SIDES if 1 not in grid.shape or grid.shape[axis] == 1]
    planes = {axis: _plane(grid, frame, axis, centre[axis]) for axis in axes}
    sheet = Image.new("RGB", (_TILE * len(axes), _TILE * len(rows)))
    draw = ImageDraw.Draw(sheet)
    for row, (title, scan, mask) in enumerate(rows):
        for column, (axis, plane) in enumerate(planes.items()):
            depths = upright(mask.on(plane, order=0))
            grey = upright(scan.on(plane)) if scan else np.zeros(depths.shape)
            x, y = column * _TILE, row * _TILE
            sheet.paste(Image.fromarray(outlined(grey, depths)), (x, y))
            for letter, offset in zip(_SIDES[axis], (10, _TILE - 10), strict=True):
                draw.text((x + offset, y + _TILE - 14), letter, "white", _FONT, anchor="mm")
        draw.text((4, row * _TILE + 2), title, "white", _FONT)
    buffer = io.BytesIO()
    sheet.save(buffer, "webp", quality=80, method=1)
    return buffer.getvalue()


def _centre(masks: Sequence[np.ndarray], grid: Grid) -> list[int]:
    """Return a voxel in the thick of the first mask that has a tumour, narrowing axis by axis."""
    for depths in masks:
        if box := bounding_box(depths):
            part = depths[box]
            centre: list[int] = []
            for side in box[::-1]:
                index = int(part.reshape(-1, part.shape[-1]).sum(axis=0).argmax())
                part = part[..., index]
                centre.insert(0, side.start + index)
            return centre
    return [count // 2 for count in grid.shape]


def _frame(scan: Volume | None, grid: Grid) -> tuple[np.ndarray, float]:
    """Return the middle of the head as an index of the grid, and its longest side in mm."""
    head = scan.cropped(box).grid if scan and (box := bounding_box(scan.voxels)) else grid
    sides = grid.box_around(head)
    middle = np.array([(side.start + side.stop - 1) / 2 for side in sides])
    lengths_mm = np.array([side.stop - side.start for side in sides]) * grid.spacing_mm
    return middle, 1.1 * max(float(lengths_mm.max()), 1)


def _plane(grid: Grid, frame: tuple[np.ndarray, float], axis: int, index: int) -> Grid:
    middle, side_mm = frame
    steps = side_mm / _TILE / grid.spacing_mm
    starts = middle - steps * (_TILE - 1) / 2
    steps[axis], starts[axis] = 1, index
    indices = np.diag([*steps, 1])
    indices[:3, 3] = starts
    return Grid(tuple(1 if each == axis else _TILE for each in range(3)), grid.affine @ indices)


def upright(plane: np.ndarray) -> np.ndarray:
    """Turn a plane of a RAS grid into rows and columns, as a radiologist views it."""
    return plane.squeeze().T[::-1, ::-1]
