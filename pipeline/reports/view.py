"""What is shown of one case, in its viewer and in its pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from nibabel import affines

from glioseg.pipeline.reports.drawing import grey_volume
from glioseg.transforms.core.geometry import Box, Grid, Volume, bounding_box, hull
from glioseg.transforms.core.labels import REGION_DEPTHS
from glioseg.transforms.core.sequences import REFERENCE_ORDER

Figures = Mapping[str, Mapping[str, float]]  # by the figure's name, then by region

# The kinds of mark, with the most urgent first.
MARK_TITLES = {
    "missed": "Missed lesion",
    "false": "False lesion",
    "lesion": "Lesion",
    "found": "Found lesion",
    "dropped": "Dropped candidate",
}


@dataclass(frozen=True)
class Mark:
    """A place that the viewer's list jumps to.

    Attributes:
        kind: `lesion`; `dropped`, for a candidate that the clean-up removed; or, against a
            truth, `found`, `missed` or `false`.
        centre_mm: in RAS world coordinates.
        note: a few more words for the list, such as a diameter.
    """

    kind: str
    centre_mm: Sequence[float]
    volume_ml: float
    region: str = "WT"
    note: str = ""

    @property
    def radius_mm(self) -> float:
        """Return the radius of a ball of this volume."""
        return 10 * (3 * self.volume_ml / (4 * np.pi)) ** (1 / 3)


@dataclass(frozen=True)
class ShownMask:
    """One model's mask of a case.

    Attributes:
        depths: (X, Y, Z) uint8: 1 in the whole tumour, 2 in its core, and 3 where that enhances.
        figures: such as `{"Dice": {"WT": 0.9}}`. The viewer adds the volumes itself.
    """

    title: str
    depths: Volume
    marks: Sequence[Mark] = ()
    figures: Figures = field(default_factory=dict)


@dataclass(frozen=True)
class CaseView:
    """A case's scans and masks, on any grids. Slices are those of the first mask.

    Attributes:
        scans: (X, Y, Z) by sequence, with a background of zero. They must hold the brain alone,
            as `brains.brain_scans` gives it. There may be none.
        masks: one, or two that are compared.
        truth: depths, like a mask's.
        regions: those that the masks tell apart.
    """

    case: str
    scans: Mapping[str, Volume]
    masks: Sequence[ShownMask]
    truth: Volume | None = None
    regions: Sequence[str] = tuple(REGION_DEPTHS)
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()

    @cached_property
    def grid(self) -> Grid:
        """Return the first mask's voxels with axes in RAS order. Indices here are on this grid."""
        return self.masks[0].depths.grid.canonical()

    @property
    def is_slice(self) -> bool:
        """Tell whether the masks are one slice thick, and so have one plane and no volumes."""
        return 1 in self.grid.shape

    @property
    def axes(self) -> list[int]:
        """Return the axes that the planes cut: axial, coronal and sagittal, or the only one."""
        return [self.grid.shape.index(1)] if self.is_slice else [2, 1, 0]

    @cached_property
    def greys(self) -> dict[str, Volume]:
        """Return each scan's brain in uint8 grey levels, under one window for the whole of it."""
        shown = {}
        for name in (name for name in REFERENCE_ORDER if name in self.scans):
            scan = self.scans[name]
            scan = scan.cropped(scan.grid.box_around(self.grid))
            if scan.voxels.size and (box := bounding_box(scan.voxels)):
                shown[name] = grey_volume(scan.cropped(box))
        return shown

    @cached_property
    def tumours(self) -> list[Volume]:
        """Return the depths of each mask and then of the truth, in the one box that holds all."""
        volumes = [mask.depths for mask in self.masks] + ([self.truth] if self.truth else [])
        filled = [volume.cropped(box) for volume in volumes if (box := bounding_box(volume.voxels))]
        grid = self.grid.cropped(self._box_around(filled) or (slice(0, 1),) * 3)
        deepest = max(REGION_DEPTHS[region] for region in self.regions)
        return [
            Volume(np.minimum(volume.on(grid, order=0), deepest, order="F"), grid.affine)
            for volume in volumes
        ]

    @cached_property
    def frame(self) -> Box:
        """Return the box to look at: the brain and the tumours, or all where there is no scan."""
        tumours = [tumour for tumour in self.tumours if tumour.voxels.any()]
        box = self._box_around([*self.greys.values(), *tumours[:1]]) if self.greys else None
        return box or tuple(slice(0, count) for count in self.grid.shape)

    def volumes_ml(self, number: int) -> dict[str, float]:
        """Return the volumes of one of `tumours` by region, or none for a single slice."""
        depths, voxel_ml = self.tumours[number].voxels, self.grid.voxel_mm3 / 1000
        return {
            region: int(np.count_nonzero(depths >= REGION_DEPTHS[region])) * voxel_ml
            for region in (() if self.is_slice else self.regions)
        }

    def index_of(self, point_mm: Sequence[float]) -> list[int]:
        """Return the voxel of `grid` that is nearest to a point in the world."""
        index = affines.apply_affine(np.linalg.inv(self.grid.affine), point_mm)
        return np.clip(np.rint(index), 0, np.subtract(self.grid.shape, 1)).astype(int).tolist()

    def slice_number(self, axis: int, index: int) -> int:
        """Return a slice's number from 0 along the mask's own axis, which may run the other way.

        A mask's only slice has the number that it has in the scan.
        """
        grids = [scan.grid for scan in self.scans.values() if scan.grid.holds(self.grid)]
        own = grids[0] if grids and self.grid.shape[axis] == 1 else self.masks[0].depths.grid
        indices = own.indices_of(self.grid)
        row = indices[np.abs(indices[:3, axis]).argmax()]
        return round(row[axis] * index + row[3])

    def _box_around(self, volumes: Sequence[Volume]) -> Box | None:
        boxes = (self.grid.box_around(volume.grid) for volume in volumes)
        filled = [box for box in boxes if all(side.stop > side.start for side in box)]
        return hull(*filled) if filled else None
