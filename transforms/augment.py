"""Augmentation of whole batches of slices: their geometry, and what differs between scanners."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from torch.nn import functional as F

from glioseg.transforms.core.labels import UNKNOWN
from glioseg.transforms.randomness import Data, RandBatchTransform

# A brain's mean intensity lies about this many standard deviations above black.
_BLACK_LEVEL = 3.0
_NOISE_FIELDS = 4  # noise is slow to draw, so the samples of a batch share some


def warped_regions(label: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
    """Resample (B, R, H, W) regions of 0, 1 and UNKNOWN at the points of a (B, h, w, 2) grid."""
    label = label.float()
    inside, values = (
        F.grid_sample(each, grid, align_corners=False) for each in (label.clamp(max=1), label)
    )
    unknown = values > inside * (1 + UNKNOWN) / 2
    return torch.where(unknown, float(UNKNOWN), 1.0).mul_(inside > 0.5)


class RandSpatialBatchd(RandBatchTransform):
    """Flip, turn, zoom, shift and bend each sample of (B, C, H, W), and cut out its centre.

    Args:
        keys: the image, and then any masks of regions, which move with it.
        size: the side of the result, in pixels; by default the input's.
        prob: the share of samples that are moved in any way but flips.
        degrees: the largest turn.
        zoom: the largest enlargement or reduction, as a factor.
        shift: the largest shift, in pixels.
        elastic: the largest elastic displacement, in pixels, at each of 5x5 control points.
        flip_axes: those that every sample is flipped along at random; 0 is H, and 1 is W.

    Example:
        >>> batch = {"image": torch.rand(2, 4, 64, 64), "label": torch.ones(2, 3, 64, 64)}
        >>> RandSpatialBatchd(["image", "label"], size=48)(batch)["label"].shape
        torch.Size([2, 3, 48, 48])
    """

    def __init__(
        self,
        keys: KeysCollection = ("image", "label"),
        size: int | None = None,
        prob: float = 0.6,
        degrees: float = 25,
        zoom: float = 1.3,
        shift: float = 0,
        elastic: float = 0,
        flip_axes: Sequence[int] = (0, 1),
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.size, self.prob, self.degrees, self.zoom = size, prob, degrees, zoom
        self.shift, self.elastic, self.flip_axes = shift, elastic, flip_axes

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        image, *masks = self.key_iterator(data)
        grid = self._grid(data[image])
        moved = {key: warped_regions(data[key], grid) for key in masks}
        moved[image] = F.grid_sample(data[image].float(), grid, align_corners=False)
        return {**data, **moved}

    def _grid(self, image: torch.Tensor) -> torch.Tensor:
        count, _, height, width = image.shape
        shape = (self.size or height, self.size or width)
        chosen = self.rand(count) < self.prob
        matrices = self._matrices(chosen) * torch.tensor([shape[1], shape[0]])
        matrices /= torch.tensor([[width], [height]])
        theta = F.pad(matrices, (0, 1)).to(image.device, non_blocking=True)
        grid = F.affine_grid(theta, [count, 1, *shape], align_corners=False)
        if self.shift or self.elastic:
            shifts = self.either_way(self.shift, count, 2, 1, 1)
            knots = shifts + self.either_way(self.elastic, count, 2, 5, 5)
            knots *= chosen.view(-1, 1, 1, 1) * 2 / torch.tensor([width, height]).view(2, 1, 1)
            knots = knots.to(image.device, non_blocking=True)
            grid += F.interpolate(knots, shape, mode="bicubic", align_corners=True).movedim(1, 3)
        return grid

    def _matrices(self, chosen: torch.Tensor) -> torch.Tensor:
        count = len(chosen)
        angle = self.either_way(math.radians(self.degrees), count) * chosen
        zoom = (self.either_way(math.log(self.zoom), count) * chosen).exp()
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1)
        allowed = torch.tensor([1 in self.flip_axes, 0 in self.flip_axes])  # a grid has W first
        flips = 1 - 2 * torch.randint(2, (count, 1, 2), generator=self.generator) * allowed
        return turn.view(count, 2, 2) * zoom.view(count, 1, 1) * flips


class RandBrightnessBatchd(RandBatchTransform):
    """Scale and shift each channel of each sample of (B, C, H, W); the background stays zero.

    Args:
        keys: the images.
        scale, shift: the largest change, as a share and in the image's own units.
    """

    def __init__(
        self, keys: KeysCollection = "image", scale: float = 0.15, shift: float = 0.15
    ) -> None:
        super().__init__(keys)
        self.scale, self.shift = scale, shift

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        return {**data, **{key: self._changed(data[key]) for key in self.key_iterator(data)}}

    def _changed(self, image: torch.Tensor) -> torch.Tensor:
        draws = self.either_way(1, 2, *image.shape[:2], 1, 1).to(image.device, non_blocking=True)
        return image * (1 + self.scale * draws[0]) + self.shift * draws[1] * (image != 0)


class RandMRIBatchd(RandBatchTransform):
    """Vary z-scored (B, C, H, W) as scanners do: thick slices, bias field, contrast and noise.

    Each sequence of each sample varies on its own, and the background stays zero.

    Args:
        keys: the images.
        slices: how many neighbouring slices each sequence has among the channels.
        strength: scales the bias field, the contrast changes and the noise.
        thick_prob, noise_prob: the share of sequences that are thickened, and that get noise.
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        slices: int = 1,
        strength: float = 1.0,
        thick_prob: float = 0.12,
        noise_prob: float = 0.2,
    ) -> None:
        super().__init__(keys)
        self.slices, self.strength = slices, strength
        self.thick_prob, self.noise_prob = thick_prob, noise_prob

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        return {**data, **{key: self._changed(data[key]) for key in self.key_iterator(data)}}

    def _changed(self, batch: torch.Tensor) -> torch.Tensor:
        image = batch.reshape(-1, self.slices, *batch.shape[2:]).clone()
        brain = image.sign().abs_()  # arithmetic is several times as fast as booleans on a CPU
        for index in self.some(len(image), self.thick_prob).tolist():
            image[index] = self._thickened(image[index])
        self._change_contrast(image)
        self.change_some(self._noisy, self.noise_prob, image)
        return image.mul_(brain).view(batch.shape)

    def _noisy(self, slabs: torch.Tensor) -> list[torch.Tensor]:
        fields = self.randn(_NOISE_FIELDS, *slabs.shape[1:]).to(slabs.device, non_blocking=True)
        noise = fields.repeat(math.ceil(len(slabs) / _NOISE_FIELDS), 1, 1, 1)[: len(slabs)]
        return [slabs.addcmul_(noise, self.amounts(slabs), value=0.25 * self.strength)]

    def _change_contrast(self, image: torch.Tensor) -> None:
        def draw(limit: float, side: int = 1) -> torch.Tensor:
            values = self.either_way(limit * self.strength, len(image), 1, side, side)
            return values.to(image.device, non_blocking=True)

        bias = F.interpolate(draw(0.1, 3), image.shape[2:], mode="bilinear", align_corners=True)
        gain = draw(0.22).exp()
        image.addcmul_(image.abs(), draw(0.15))  # bright and dark tissue scale differently
        image.mul_((1 + bias) * gain).add_(bias * _BLACK_LEVEL * gain + draw(0.2))

    def _thickened(self, slab: torch.Tensor) -> torch.Tensor:
        """Average (slices, H, W) over 2 to 6 voxels along one axis, and interpolate it back."""
        coarse = list(slab.shape)
        axis = int(torch.randint(3, (), generator=self.generator))
        coarse[axis] = max(round(coarse[axis] / (2 + 4 * float(self.rand()))), 1)
        thick = F.interpolate(slab[None, None], coarse, mode="area")
        return F.interpolate(thick, slab.shape, mode="trilinear")[0, 0]
