"""Choosing the slices that make a series' volume, and placing them in the world."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
from nibabel.affines import from_matvec

from glioseg.pipeline.dicom.headers import (
    frame_count,
    number,
    read_dicom_header,
    reading,
    value,
    values,
)
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import LPS_TO_RAS, Grid

T2_ECHO_MS = 60
_SAME_PLACE_MM, _SAME_PLANE = 0.02, 0.005
_MAX_UNEVENNESS = 0.25  # of the distance between slices
_NO_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice of a file; `steps_mm` is (2, 3): to the next column and the next row, in LPS."""

    file: Path
    header: pydicom.Dataset
    index: int
    position_mm: np.ndarray
    steps_mm: np.ndarray
    echo_ms: float
    is_magnitude: bool

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.header.Columns), int(self.header.Rows)

    def is_stacked_with(self, other: Frame) -> bool:
        mine, theirs = ((f.shape, f.echo_ms, f.is_magnitude) for f in (self, other))
        return mine == theirs and bool(np.abs(self.steps_mm - other.steps_mm).max() < _SAME_PLANE)


@dataclass(frozen=True)
class Stack:
    """A volume's slices in order.

    Attributes:
        places: the frames at each position; several where files were copied, or scans repeated.
        grid: of columns, rows and slices.
        missing: how many files the headers count that are not there.
    """

    places: list[list[Frame]]
    grid: Grid
    missing: int

    @property
    def frames(self) -> list[Frame]:
        return [place[0] for place in self.places]


def stack_of(files: Sequence[Path | str]) -> Stack:
    """Return a series' main volume, without reference images, phase images and other echoes.

    Of several echoes it takes the longest if that is T2-weighted, and otherwise the first.

    Raises:
        InputError: if slices are missing in between, or the files do not say where they lie.
    """
    headers = {Path(file): read_dicom_header(file) for file in files}
    groups: list[list[Frame]] = []
    for frame in (frame for file, header in headers.items() for frame in _frames(file, header)):
        group = next((group for group in groups if group[0].is_stacked_with(frame)), None)
        if group is None:
            groups.append(group := [])
        group.append(frame)
    places = max(map(_by_place, groups), key=_rank, default=[])
    if len(places) < 2:
        raise InputError(f"the series of {files[0]} has no slices that say where they lie.")
    positions_mm = np.array([place[0].position_mm for place in places])
    even_mm, step_mm = np.linspace(positions_mm[0], positions_mm[-1], len(places), retstep=True)
    if np.abs(positions_mm - even_mm).max() > _MAX_UNEVENNESS * np.linalg.norm(step_mm):
        raise InputError(
            f"the series of {files[0]} is not one whole volume: slices are missing. Copy it "
            "again, or leave it out with --series."
        )
    first = places[0][0]
    affine = LPS_TO_RAS @ from_matvec(np.array([*first.steps_mm, step_mm]).T, positions_mm[0])
    with reading(files[0]):
        missing = _missing_files(list(headers.values()))
    return Stack(places, Grid((*first.shape, len(places)), affine), missing)


def _frames(file: Path, header: pydicom.Dataset) -> list[Frame]:
    def placed() -> Iterator[Frame]:
        for index in range(frame_count(header)):
            keywords = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
            position, axes, spacing = (
                np.array(values(header, key, index), float) for key in keywords
            )
            if (position.size, axes.size, spacing.size) == (3, 6, 2):
                kinds = {*values(header, "ImageType", index)}
                kinds.add(value(header, "ComplexImageComponent", index))
                steps_mm = axes.reshape(2, 3) * spacing[::-1, None]
                echo_ms = number(header, "EchoTime", index)
                is_magnitude = kinds.isdisjoint(_NO_MAGNITUDE)
                yield Frame(file, header, index, position, steps_mm, echo_ms, is_magnitude)

    with reading(file):
        return [frame for frame in placed() if min(frame.shape) > 0]


def _by_place(frames: list[Frame]) -> list[list[Frame]]:
    normal = np.cross(*frames[0].steps_mm)
    places: list[list[Frame]] = []
    for frame in sorted(frames, key=lambda frame: frame.position_mm @ normal):
        if places and np.abs(places[-1][0].position_mm - frame.position_mm).max() < _SAME_PLACE_MM:
            places[-1].append(frame)
        else:
            places.append([frame])
    return places


def _rank(places: list[list[Frame]]) -> tuple[bool, bool, float, int]:
    frame = places[0][0]
    echo = frame.echo_ms if frame.echo_ms >= T2_ECHO_MS else -frame.echo_ms
    return len(places) > 3, frame.is_magnitude, echo, len(places)


def _missing_files(headers: list[pydicom.Dataset]) -> int:
    """Count the files that are gone from either end, as far as the others' numbers tell."""
    numbers = {int(number(header, "InstanceNumber")) for header in headers}
    if len(numbers) < 2:
        return 0
    expected = int(number(headers[0], "ImagesInAcquisition"))
    # An acquisition's echoes may be series of their own, and be numbered on from each other.
    if expected % len(numbers):
        return max(expected - len(numbers), 0)
    first = min(numbers)
    return first - 1 if not expected and 1 < first <= len(numbers) else 0
