"""Finding the brain in a head, by deepbet's two networks."""

from functools import cache
from importlib.metadata import files
from pathlib import Path

import cc3d
import numpy as np
import torch
from torch.nn import functional

from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.scanner.background import filled
from glioseg.transforms.scanner.linknet import Weights, brain_probabilities, read_weights
from glioseg.transforms.scanner.outline import Outline

# The cubes that the networks were trained on. At 224, the faster mask cut 5% off some tumours.
_ROUGH_SIDE, _FINE_SIDE = 128, 256
_MARGIN = 0.1  # of the brain's size, on each side


def extract_brain(outline: Outline) -> Volume | None:
    """Return a head's brain as (X, Y, Z) bool on a grid of 1 mm, or None if it has none."""
    head = outline.scan.cropped(outline.in_scan(outline.box, margin=2))
    head = Volume(outline.above_black(head.voxels), head.affine)
    low, high = np.percentile(head.voxels[::2, ::2, ::2], [0.5, 99.5]).tolist()
    rough = _probabilities("bbox_model.pt", head, _ROUGH_SIDE, low, high)
    box = bounding_box(cc3d.largest_k(rough.voxels > 0.5, 1))
    if box is None:
        return None
    margins = [round(_MARGIN * (side.stop - side.start)) for side in box]
    box = tuple(slice(s.start - m, s.stop + m) for s, m in zip(box, margins, strict=True))
    head = head.cropped(head.grid.box_around(rough.grid.cropped(box)))
    fine = _probabilities("model.pt", head, _FINE_SIDE, low, high)
    # A header that makes the head huge must not make this grid so.
    grid = head.grid.isotropic(max(head.grid.extent_mm.max() / 300, 1))
    brain = cc3d.largest_k(_resized(torch.from_numpy(fine.voxels), grid.shape).numpy() > 0.5, 1) > 0
    box = bounding_box(brain)
    return box and Volume(filled(brain[box]), grid.cropped(box).affine)  # type: ignore[return-value]


def _probabilities(network: str, head: Volume, side: int, low: float, high: float) -> Volume:
    """Return a network's (side, side, side) probabilities of brain, over the head's whole view."""
    scaled = np.clip((head.voxels - low) / (high - low or 1), 0, 1)
    cube = _resized(torch.from_numpy(np.ascontiguousarray(scaled)), (side,) * 3)
    spread, mean = torch.std_mean(cube)
    cube.sub_(mean).mul_(0.226 / spread).add_(0.449)  # as deepbet scales its input
    probabilities = brain_probabilities(_weights(network), cube)
    return Volume(probabilities.numpy(), head.grid.resized((side,) * 3).affine)


def _resized(voxels: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return functional.interpolate(voxels[None, None], shape, mode="trilinear")[0, 0]


@cache
def _weights(name: str) -> Weights:
    path = next(file for file in files("deepbet") or () if file.name == name)
    return read_weights(Path(str(path.locate())))
