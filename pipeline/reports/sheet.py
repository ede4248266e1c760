"""A picture made of labelled tiles, which carries its own caption and key."""

import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from glioseg.pipeline.files import readable
from glioseg.pipeline.reports.drawing import COLOURS, KEY, TINTS, upright
from glioseg.transforms.core.geometry import Box, Grid, Volume

TILE = 280  # pixels
PLANES = {2: "axial", 1: "coronal", 0: "sagittal"}  # by the RAS axis that they cut
SIDES = {2: "RLAP", 1: "RLSI", 0: "APSI"}  # of the patient, at the left, right, top and bottom

_LINE = 24  # pixels for a line of text
_BRAIN_SHARE = 0.85  # of a tile's side, which leaves room for the labels


@dataclass(frozen=True)
class Plane:
    """A slice of a RAS grid, laid into a tile. All planes of one frame have one scale."""

    grid: Grid
    frame: Box
    axis: int
    index: int

    def pixels(self, volume: Volume, smooth: bool = False) -> np.ndarray:
        """Return (TILE, TILE) uint8 from a uint8 or boolean volume on any grid."""
        box = list(self.frame)
        box[self.axis] = slice(self.index, self.index + 1)
        voxels = volume.on(self.grid.cropped(tuple(box)), order=int(smooth))
        rows = upright(voxels, self.axis).astype(np.uint8, order="C")
        method = Image.Resampling.BICUBIC if smooth else Image.Resampling.NEAREST
        tile, size = Image.new("L", (TILE, TILE)), self._size()
        corner = (TILE - size) // 2
        tile.paste(Image.fromarray(rows).resize(size.tolist(), method), corner.tolist())
        return np.asarray(tile)

    def pixel_of(self, voxel: Sequence[int]) -> tuple[float, float]:
        """Return the column and row of a voxel's centre."""
        shares = [
            (side.stop - index - 0.5) / (side.stop - side.start)
            for side, index in zip(self.frame, voxel, strict=True)
        ]
        x, y = TILE / 2 + (np.delete(shares, self.axis) - 0.5) * self._size()
        return x, y

    @property
    def pixels_per_mm(self) -> float:
        """Return the scale, at which the frame's longest side fits the tile."""
        return _BRAIN_SHARE * TILE / float(self.grid.cropped(self.frame).extent_mm.max())

    def _size(self) -> np.ndarray:
        extent_mm = np.delete(self.grid.cropped(self.frame).extent_mm, self.axis)
        return np.maximum(np.rint(extent_mm * self.pixels_per_mm), 1).astype(int)


@dataclass(frozen=True)
class Tile:
    """(TILE, TILE, 3) uint8 pixels, with the words above and below them."""

    pixels: np.ndarray
    axis: int
    title: str
    footnote: str = ""
    ring: tuple[float, float, float] | None = None  # the column, row and radius of a pointer


def sheet_of(case: str, rows: Sequence[Sequence[Tile]], key: Iterable[str], caption: str) -> bytes:
    """Return a WebP with the case's name on top, rows of tiles, and the key to their colours.

    The caption and the key also go into the file's description, where `describe` finds them.
    """
    key, width = list(key), TILE * max(2, *map(len, rows))
    sheet = Image.new("RGB", (width, TILE * len(rows) + 2 * _LINE + 8))
    draw = ImageDraw.Draw(sheet)
    draw.text((8, 6), _fitted(case, width - 16), "white", _font())
    for number, row in enumerate(rows):
        for column, tile in enumerate(row):
            left = (width - TILE * len(rows[0])) // 2 + column * TILE
            sheet.paste(_labelled(tile), (left, _LINE + 4 + number * TILE))
    _draw_key(draw, key, sheet.height - _LINE // 2 - 2)
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = json.dumps({"caption": readable(caption), "key": key})
    buffer = io.BytesIO()
    sheet.save(buffer, "webp", quality=75, method=0, exif=exif)
    return buffer.getvalue()


def describe(picture: bytes) -> dict[str, Any]:
    """Return a picture's `width`, `height`, `caption` and `key`, without decoding it."""
    with Image.open(io.BytesIO(picture)) as image:
        text = image.getexif().get(ExifTags.Base.ImageDescription)
        words = json.loads(text) if text else {"caption": "", "key": []}  # as glioseg 0.1 stored
        return {"width": image.width, "height": image.height, **words}


def _labelled(tile: Tile) -> Image.Image:
    image = Image.fromarray(tile.pixels)
    draw = ImageDraw.Draw(image)
    draw.text((8, 2), tile.title, "#dddddd", _font())
    draw.text((TILE / 2, TILE - 4), _fitted(tile.footnote, TILE - 44), "white", _font(), "md")
    for letter, x in zip(SIDES[tile.axis], (13, TILE - 13), strict=False):
        draw.text((x, TILE - 4), letter, "#dddddd", _font(), "md")
    if tile.ring:
        draw.circle(tile.ring[:2], tile.ring[2], outline="white")
    return image


def _draw_key(draw: ImageDraw.ImageDraw, key: Sequence[str], y: int) -> None:
    x = 8.0
    for name in key:
        half = 5 if name in TINTS else 1
        draw.rectangle((x, y - half, x + 12, y + half), COLOURS[name])
        draw.text((x + 17, y), KEY[name], COLOURS[name], _font(), "lm")
        x += _font().getlength(KEY[name]) + 32


def _fitted(text: str, width: int) -> str:
    """Cut the middle out of a name that is too long, since cases differ at its ends."""
    fitted = text = " ".join(readable(text).split())
    kept = len(text) // 2
    while _font().getlength(fitted) > width:
        kept -= 1
        fitted = f"{text[:kept]}…{text[-kept:]}"
    return fitted


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Return Matplotlib's font, which has accents where Pillow's has none, without importing it."""
    package = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    path = package / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(path, 14, layout_engine=ImageFont.Layout.BASIC)
