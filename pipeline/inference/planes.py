"""A 3D prediction from a 2D network: scout for the tumour, then look at it in three planes."""

import math
from collections.abc import Sequence
from typing import Any

import cc3d
import torch
from monai.inferers import Inferer

from glioseg.pipeline.inference.tuned import Forward, tuned
from glioseg.pipeline.windows import NEIGHBOURS, PLANES, slabs, window
from glioseg.transforms.core.geometry import Box, grown, hull, last_axes
from glioseg.transforms.core.labels import NETWORK_REGIONS
from glioseg.transforms.tensors import plain

_WT = NETWORK_REGIONS.index("WT")
_NO_TUMOUR = -12.0  # the logit outside every box
_CANDIDATE = -1.0  # the scout's logit from which a place gets a closer look
_MARGIN = 6  # voxels around what the scout found, and again around that for context
_MULTIPLE, _SMALLEST = 16, 64  # of a window's sides


class ThreePlaneInferer(Inferer):
    """Maps (B, C, X, Y, Z), in RAS order at 1 mm, to (B, 3, X, Y, Z) logits.

    A sparse axial pass finds candidate lesions. Inside a box around each, the planes'
    probabilities are averaged; a box grows for as long as the tumour touches its side.

    Args:
        planes: any of axial, coronal and sagittal.
        slice_step: within a box, run every n-th slice and interpolate the logits between.
        scout_step: the same for the scout. A lesion thinner than this can be missed.
    """

    def __init__(
        self,
        planes: Sequence[str] = tuple(PLANES),
        slice_step: int = 2,
        scout_step: int = 5,
        precision: str = "auto",
    ) -> None:
        self.axes = [PLANES[plane] for plane in planes]
        self.slice_step, self.scout_step, self.precision = slice_step, scout_step, precision

    @torch.no_grad()
    def __call__(
        self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        forward = tuned(network, self.precision, inputs.device)
        inputs = plain(inputs)
        shape = inputs.shape[2:]
        logits = inputs.new_full((len(inputs), len(NETWORK_REGIONS), *shape), _NO_TUMOUR)
        for image, result in zip(inputs, logits, strict=True):
            done: list[Box] = []
            boxes = self._scout(image, forward)
            while waiting := [box for box in _merged(boxes) if box not in done]:
                boxes = done + waiting
                for box in waiting:
                    result[last_axes(box)] = inside = self._look(image, box, forward)
                    done.append(box)
                    boxes.append(_beyond_touched_sides(box, inside[_WT] > 0, shape))
        return logits

    def _scout(self, image: torch.Tensor, forward: Forward) -> list[Box]:
        shape, step = image.shape[1:], self.scout_step
        first = (shape[2] - 1) % step // 2
        box = (slice(0, shape[0]), slice(0, shape[1]), slice(first, shape[2]))
        logits = _slice_logits(image, box, PLANES["axial"], step, forward, context=0)[_WT].cpu()
        components = cc3d.connected_components((logits > _CANDIDATE).numpy())
        boxes = []
        for x, y, z in cc3d.statistics(components)["bounding_boxes"][1:]:
            if logits[x, y, z].max() > 0:
                heights = slice(first + z.start * step, first + (z.stop - 1) * step + 1)
                boxes.append(grown((x, y, heights), _MARGIN, shape))
        return boxes

    def _look(self, image: torch.Tensor, box: Box, forward: Forward) -> torch.Tensor:
        total = image.new_zeros(len(NETWORK_REGIONS), *(side.stop - side.start for side in box))
        for axis in self.axes:
            count, step = total.shape[axis + 1], self.slice_step
            reach = slice(box[axis].start, box[axis].stop + step - 1)
            sparse = _slice_logits(image, _with(box, axis, reach), axis, step, forward, _MARGIN)
            places = torch.arange(count, device=image.device)
            below, above = (
                sparse.index_select(axis + 1, (places + k) // step) for k in (0, step - 1)
            )
            weight = (places % step / step).view(-1, *[1] * (2 - axis))
            total += below.lerp_(above, weight).sigmoid_()
        return total.div_(len(self.axes)).logit_(eps=math.exp(_NO_TUMOUR))


def _slice_logits(
    image: torch.Tensor, box: Box, axis: int, step: int, forward: Forward, context: int
) -> torch.Tensor:
    """Return (3, X, Y, Z) logits over a box, for every step-th slice along one axis."""
    cut, wanted = [], []
    for side in box:
        length = side.stop - side.start
        padded = max(math.ceil((length + 2 * context) / _MULTIPLE) * _MULTIPLE, _SMALLEST)
        before = (padded - length) // 2
        cut.append(slice(side.start - before, side.start - before + padded))
        wanted.append(slice(before, before + length))
    cut[axis] = slice(box[axis].start - NEIGHBOURS // 2, box[axis].stop + NEIGHBOURS // 2)
    wanted[axis] = slice(None)
    logits = forward(slabs(window(image, tuple(cut)), axis, step))
    return logits.movedim(0, axis + 1)[(slice(None), *wanted)]


def _with(box: Box, axis: int, side: slice) -> Box:
    return (*box[:axis], side, *box[axis + 1 :])


def _beyond_touched_sides(box: Box, tumour: torch.Tensor, shape: tuple[int, ...]) -> Box:
    wider = grown(box, 2 * _MARGIN, shape)
    return tuple(
        slice(
            (wider if tumour.select(axis, 0).any() else box)[axis].start,
            (wider if tumour.select(axis, -1).any() else box)[axis].stop,
        )
        for axis in range(3)
    )


def _merged(boxes: list[Box]) -> list[Box]:
    """Replace boxes that overlap by their hull, until none do."""
    apart: list[Box] = []
    for box in boxes:
        while overlapping := [other for other in apart if _overlap(box, other)]:
            apart = [other for other in apart if other not in overlapping]
            box = hull(box, *overlapping)
        apart.append(box)
    return apart


def _overlap(one: Box, other: Box) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(one, other, strict=True))
