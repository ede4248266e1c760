"""Reading a case's sequences by name, and stacking them on one grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume, bounding_box, hull
from glioseg.transforms.core.nifti import Header, Source, read_header, read_volume, source_name
from glioseg.transforms.core.sequences import REFERENCE_ORDER, TITLES

MIN_SHARED_BRAIN = 0.7


@dataclass(frozen=True, eq=False)
class Scans:
    """A case's scans, and what was found out about them.

    Attributes:
        volumes: (X, Y, Z) by sequence, each with a background of zero, the reference first.
        header: that of the tumour's mask: the reference's, widened if other scans cover more.
        notes: what was done to the scans, in whole sentences.
        review: where skulls were stripped, the aligned heads, faces and all, and their `brain`.
        warnings: reasons to distrust the mask, in whole sentences.
        motions: for each sequence that was moved, the 4x4 map from a point of these volumes to
            the same anatomy in its own file, in RAS millimetres.
        headers: each sequence's, as the user's file has it.
        overruled: the checks that the user has turned off.
        brain_only: whether the voxels were found to hold no skull, or were stripped of it.
    """

    volumes: dict[str, Volume]
    header: Header
    notes: list[str] = field(default_factory=list)
    review: dict[str, Volume] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    motions: dict[str, np.ndarray] = field(default_factory=dict)
    headers: dict[str, Header] = field(default_factory=dict)
    overruled: tuple[str, ...] = ()
    brain_only: bool = False

    @property
    def reference(self) -> Volume:
        return next(iter(self.volumes.values()))

    @cached_property
    def foreground_grid(self) -> Grid:
        """Return the part of the reference's grid in which any sequence has signal."""
        grid = self.reference.grid
        filled = (v.cropped(box) for v in self.volumes.values() if (box := bounding_box(v.voxels)))
        boxes = [grid.box_around(volume.grid) for volume in filled]
        return grid.cropped(hull(*boxes)) if boxes else grid

    def brain(self) -> Volume:
        """Return where any sequence has signal, as (X, Y, Z) bool on `foreground_grid`."""
        grid = self.foreground_grid
        volumes = [self.review["brain"]] if self.review else self.volumes.values()
        signals = [volume.on(grid, order=0) != 0 for volume in volumes]
        return Volume(reduce(np.logical_or, signals), grid.affine)


def read_scans(sources: Sequence[Source], names: Sequence[str], wanted: Sequence[str]) -> Scans:
    """Read the wanted sequences from one file each, or from one file that stacks all `names`."""
    stacked = read_volume(sources[0]) if len(sources) == 1 else None
    volumes: dict[str, Volume] = {}
    headers = {}
    for name in (name for name in REFERENCE_ORDER if name in wanted and name in names):
        source = sources[0 if stacked else names.index(name)]
        volume, header = stacked or read_volume(source)
        check_volume_count(source, header, len(names) if stacked else 1)
        voxels = _zero_background(volume.voxels[names.index(name) if stacked else 0])
        if not voxels.any():
            raise InputError(f"{source_name(source)} has a blank {TITLES[name]}. Leave it out.")
        for other, earlier in volumes.items():
            if all(np.array_equal(voxels[::n, ::n], earlier.voxels[::n, ::n]) for n in (16, 1)):
                raise InputError(
                    f"its {TITLES[name]} is the same scan as its {TITLES[other]}. Leave one out."
                )
        volumes[name] = Volume(voxels, volume.affine)
        headers[name] = header
    return Scans(volumes, next(iter(headers.values())), headers=headers)


def require_sequences(names: Sequence[str], wanted: Sequence[str], allow_missing: bool) -> None:
    missing = [TITLES[name] for name in wanted if name not in names]
    if missing and (not allow_missing or len(missing) == len(wanted)):
        found = ", ".join(TITLES.get(name, name) for name in names) or "none"
        raise InputError(
            f"no {' or '.join(missing)} scan (found: {found}). Add the file, or leave the case out."
        )


def require_mask_on_a_scan(mask: Source, grid: Grid, sources: Sequence[Source]) -> None:
    """Refuse a mask on none of its case's grids, whole or cropped: its header is likely wrong."""
    if not any(read_header(source).grid.holds(grid) for source in sources):
        raise InputError(
            f"the mask {source_name(mask)} has {grid}, but the scan has "
            f"{read_header(sources[0]).grid}. Save the mask on the grid of one of the scans."
        )


def check_volume_count(source: Source, header: Header, expected: int) -> None:
    if header.volumes != expected:
        raise InputError(
            f"{source_name(source)} holds {header.volumes} volumes, not {expected}. Declare the "
            "sequences of a stacked file, in order, under `modality` in a dataset.json."
        )


def stack(volumes: Mapping[str, Volume], order: Sequence[str], grid: Grid) -> np.ndarray:
    """Return (C, X, Y, Z) float32 on the grid, with a channel of zeros for an absent sequence."""
    # NIfTI's own memory order, so that filling it is a straight copy.
    image = np.empty((len(order), *grid.shape[::-1]), np.float32).transpose(0, 3, 2, 1)
    for channel, name in zip(image, order, strict=True):
        channel[...] = volumes[name].interpolated(grid) if name in volumes else 0
    return image


def shared_brain(first: Volume, second: Volume) -> float:
    """Return the larger share that one foreground has, in world space, inside the other."""
    return max(_share_inside(first, second), _share_inside(second, first))


def _share_inside(part: Volume, whole: Volume) -> float:
    steps = np.maximum(np.rint(3 / part.grid.spacing_mm), 1).astype(int)
    every = tuple(slice(None, None, step) for step in steps)
    sample = Volume(part.voxels[every] != 0, part.affine @ np.diag([*steps, 1]))
    same = whole.grid.same_voxels(part.grid)
    there = whole.on(part.grid)[every] if same else whole.on(sample.grid, order=0)
    return float(np.logical_and(sample.voxels, there).sum() / max(sample.voxels.sum(), 1))


def require_overlap(scans: Scans) -> None:
    """Refuse a sequence that its header places elsewhere than the reference."""
    reference, *others = scans.volumes
    for name in others:
        volume = scans.volumes[name]
        if volume.grid.same_voxels(scans.reference.grid):
            continue
        if (share := shared_brain(scans.reference, volume)) < MIN_SHARED_BRAIN:
            raise InputError(
                f"by their headers, only {share:.0%} of {TITLES[name]} ({volume.grid}) overlaps "
                f"{TITLES[reference]} ({scans.reference.grid}). Register them first."
            )


def _zero_background(voxels: np.ndarray) -> np.ndarray:
    """Shift a flat background, as of a z-scored scan, to zero; NaN and infinity join it."""
    corners = voxels[np.ix_(*[[0, -1]] * 3)].ravel()
    values, counts = np.unique(corners, return_counts=True)
    background = values[counts.argmax()]
    if counts.max() >= 6 and background != 0 and np.isfinite(background):
        voxels = voxels.astype(np.float32) - np.float32(background)
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
    return voxels
