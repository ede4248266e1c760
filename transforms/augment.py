"""Augmentation of whole batches of slices, on whichever device holds them.

Images are (B, C, H, W). Choices are drawn from torch's CPU generator, so `torch.manual_seed`
repeats them and a GPU never waits to be asked about one.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.transforms import RandomizableTrait, Transform
from torch.nn import functional as F

# A brain's mean intensity lies about this many standard deviations above black.
_BLACK_LEVEL = 3.0


def _either_way(limit: float, *shape: int) -> torch.Tensor:
    return (2 * torch.rand(shape) - 1) * limit


class RandSpatialBatchd(Transform, RandomizableTrait):
    """Flip, turn, zoom, shift and bend each sample's `image` and `label`, and cut out the centre.

    Args:
        size: the side of the result, in pixels; by default the input's.
        prob: the share of samples that are moved in any way but flips.
        degrees: the largest turn.
        zoom: the largest enlargement or reduction, as a factor.
        shift: the largest shift, in pixels.
        elastic: the largest elastic displacement, in pixels, at each of 5x5 control points.
        flip_axes: those that every sample is flipped along at random; 0 is H, and 1 is W.
    """

    def __init__(
        self,
        size: int | None = None,
        prob: float = 0.6,
        degrees: float = 25,
        zoom: float = 1.3,
        shift: float = 0,
        elastic: float = 0,
        flip_axes: Sequence[int] = (0, 1),
    ) -> None:
        self.size, self.prob, self.degrees, self.zoom = size, prob, degrees, zoom
        self.shift, self.elastic, self.flip_axes = shift, elastic, flip_axes

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, label = data["image"], data["label"]
        count, _, height, width = image.shape
        shape = (self.size or height, self.size or width)
        chosen = torch.rand(count) < self.prob
        matrices = self._matrices(chosen) * torch.tensor([shape[1], shape[0]])
        matrices /= torch.tensor([[width], [height]])
        theta = F.pad(matrices, (0, 1)).to(image.device, non_blocking=True)
        grid = F.affine_grid(theta, [count, 1, *shape], align_corners=False)
        if self.shift or self.elastic:
            knots = _either_way(self.shift, count, 2, 1, 1) + _either_way(
                self.elastic, count, 2, 5, 5
            )
            knots *= chosen.view(-1, 1, 1, 1) * 2 / torch.tensor([width, height]).view(2, 1, 1)
            knots = knots.to(image.device, non_blocking=True)
            grid += F.interpolate(knots, shape, mode="bicubic", align_corners=True).movedim(1, 3)
        image, label = (F.grid_sample(x.float(), grid, align_corners=False) for x in (image, label))
        return {**data, "image": image, "label": (label > 0.5).float()}

    def _matrices(self, chosen: torch.Tensor) -> torch.Tensor:
        count = len(chosen)
        angle = _either_way(math.radians(self.degrees), count) * chosen
        zoom = (_either_way(math.log(self.zoom), count) * chosen).exp()
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1)
        allowed = torch.tensor([1 in self.flip_axes, 0 in self.flip_axes])  # a grid has W first
        flips = 1 - 2 * torch.randint(2, (count, 1, 2)) * allowed
        return turn.view(count, 2, 2) * zoom.view(count, 1, 1) * flips


class RandBrightnessBatchd(Transform, RandomizableTrait):
    """Scale and shift each channel of each sample's `image`; the background stays zero.

    Args:
        scale, shift: the largest change, as a share and in the image's own units.
    """

    def __init__(self, scale: float = 0.15, shift: float = 0.15) -> None:
        self.scale, self.shift = scale, shift

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data["image"]
        draws = _either_way(1, 2, *image.shape[:2], 1, 1).to(image.device, non_blocking=True)
        changed = image * (1 + self.scale * draws[0]) + self.shift * draws[1] * (image != 0)
        return {**data, "image": changed}


class RandMRIBatchd(Transform, RandomizableTrait):
    """Vary z-scored `image` as scanners do: thick slices, bias field, contrast and noise.

    Each sequence of each sample varies on its own, and the background stays zero.

    Args:
        slices: how many neighbouring slices each sequence has among the channels.
        strength: scales the bias field, the contrast changes and the noise.
        thick_prob, noise_prob: the share of sequences that are thickened, and that get noise.
    """

    def __init__(
        self,
        slices: int = 1,
        strength: float = 1.0,
        thick_prob: float = 0.12,
        noise_prob: float = 0.2,
    ) -> None:
        self.slices, self.strength = slices, strength
        self.thick_prob, self.noise_prob = thick_prob, noise_prob

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        batch = data["image"]
        image = batch.reshape(-1, self.slices, *batch.shape[2:]).clone()
        brain = image != 0
        for index in self._some(len(image), self.thick_prob):
            image[index] = _thickened(image[index])
        self._change_contrast(image)
        for index in self._some(len(image), self.noise_prob):
            image[index].add_(torch.randn_like(image[index]), alpha=self._noise_level())
        return {**data, "image": image.mul_(brain).view(batch.shape)}

    def _noise_level(self) -> float:
        return 0.25 * self.strength * float(torch.rand(()))

    @staticmethod
    def _some(count: int, prob: float) -> list[int]:
        return torch.nonzero(torch.rand(count) < prob).flatten().tolist()

    def _change_contrast(self, image: torch.Tensor) -> None:
        def draw(limit: float, side: int = 1) -> torch.Tensor:
            values = _either_way(limit * self.strength, len(image), 1, side, side)
            return values.to(image.device, non_blocking=True)

        bias = F.interpolate(draw(0.1, 3), image.shape[2:], mode="bilinear", align_corners=True)
        gain = draw(0.22).exp()
        image.addcmul_(image.abs(), draw(0.15))  # bright and dark tissue scale differently
        image.mul_((1 + bias) * gain).add_(bias * _BLACK_LEVEL * gain + draw(0.2))


def _thickened(slab: torch.Tensor) -> torch.Tensor:
    """Average (slices, H, W) over 2 to 6 voxels along one axis, and interpolate it back."""
    coarse = list(slab.shape)
    axis = int(torch.randint(3, ()))
    coarse[axis] = max(round(coarse[axis] / (2 + 4 * float(torch.rand(())))), 1)
    thick = F.interpolate(slab[None, None], coarse, mode="area")
    return F.interpolate(thick, slab.shape, mode="trilinear")[0, 0]
