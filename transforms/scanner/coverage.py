"""How much of the brain each sequence covers, and a grid for the mask that holds it all."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from glioseg.transforms.core.geometry import Grid, Volume
from glioseg.transforms.core.scans import Scans
from glioseg.transforms.core.sequences import TITLES
from glioseg.transforms.scanner.agreement import moved
from glioseg.transforms.scanner.views import in_view, points_of, widened

_MAX_MISSING = 0.08  # of the brain, in a sequence that is not warned of
# The share that the mask's grid may lack. Separate scans of a head never end at one height.
_MAX_OUTSIDE, _MAX_OUTSIDE_IF_MOVED = 0.002, 0.04
_MARGIN_MM = 8


def union(masks: Iterable[Volume], lattice: Grid) -> Volume:
    """Return where any of some (X, Y, Z) bool masks is true, on a lattice widened to hold them."""
    masks = list(masks)
    beyond = [mask for mask in masks if not lattice.holds(mask.grid)]
    grid = widened(lattice, beyond, _MARGIN_MM) if beyond else lattice
    return Volume(np.logical_or.reduce([mask.on(grid, order=0) for mask in masks]), grid.affine)


def short_warnings(signals: Mapping[str, Volume], brain: Volume) -> list[str]:
    """Name each sequence whose non-zero voxels miss much of a brain; all are coarse bool masks."""
    warnings, total = [], np.count_nonzero(brain.voxels) or 1
    for name, signal in signals.items():
        covered = signal.on(brain.grid, order=0)
        if np.count_nonzero(brain.voxels & ~covered) / total <= _MAX_MISSING:
            continue
        # Two tools' brain masks differ all along their rim, which is no lack of coverage.
        missing = np.count_nonzero(brain.voxels & ~ndimage.maximum_filter(covered, 3)) / total
        if missing > _MAX_MISSING / 2:
            warnings.append(
                f"{TITLES[name]} is short: it covers only {covered[brain.voxels].mean():.0%} of "
                "the brain. The rest was segmented from the other sequences, less reliably."
            )
    return warnings


def with_whole_brain(scans: Scans, brain: Volume) -> Scans:
    """Move the mask to a grid that holds all of a coarse brain, if the reference's does not.

    That is the grid of the next sequence that does, or else the reference's, widened.
    """
    views, reference = sequence_views(scans), next(iter(scans.volumes))
    if all(views[reference].holds(view) for view in views.values()):
        return scans
    points_mm, _ = points_of(brain)
    limit = _MAX_OUTSIDE_IF_MOVED if scans.motions else _MAX_OUTSIDE
    whole = [name for name, view in views.items() if (~in_view(points_mm, [view])).mean() <= limit]
    if reference in whole:
        return scans
    lacking = f"since that of {TITLES[reference]} lacks part of the brain"
    if whole:
        note = f"The mask lies on the grid of {TITLES[whole[0]]}, {lacking}."
        return replace(_with_reference(scans, whole[0]), notes=[*scans.notes, note])
    grid = widened(scans.reference.grid, [brain], _MARGIN_MM)
    return replace(
        scans,
        volumes=scans.volumes | {reference: Volume(scans.reference.on(grid), grid.affine)},
        header=replace(scans.header, grid=widened(scans.header.grid, [brain], _MARGIN_MM)),
        notes=[*scans.notes, f"The mask lies on a widened grid, {lacking}."],
    )


def sequence_views(scans: Scans) -> dict[str, Grid]:
    """Return the grid of each sequence's own file, where alignment has put it."""
    grids = {name: scans.headers.get(name, volume).grid for name, volume in scans.volumes.items()}
    return {
        name: Grid(grid.shape, np.linalg.solve(scans.motions.get(name, np.eye(4)), grid.affine))
        for name, grid in grids.items()
    }


def _with_reference(scans: Scans, reference: str) -> Scans:
    """Carry everything into the space of another sequence's file."""
    back = np.linalg.inv(scans.motions.get(reference, np.eye(4)))
    others = [name for name in scans.volumes if name != reference]
    motions = {name: scans.motions.get(name, np.eye(4)) @ back for name in others}
    return replace(
        scans,
        volumes={name: moved(scans.volumes[name], back) for name in (reference, *others)},
        header=scans.headers[reference],
        review={name: moved(volume, back) for name, volume in scans.review.items()},
        motions=motions if scans.motions else {},
    )
