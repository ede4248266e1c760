"""A 3D prediction from every axial slice."""

import math
from typing import Any

import torch
from monai.inferers import Inferer

from glioseg.pipeline.inference.tuned import tuned
from glioseg.pipeline.windows import centred, window
from glioseg.transforms.tensors import like, plain


class AxialInferer(Inferer):
    """Maps (B, C, X, Y, Z) to logits, with each slice in the middle of a blank square.

    Args:
        size: the square's side. It grows for a slice that would not fit.
        precision: that of the network.
    """

    def __init__(self, size: int = 240, precision: str = "auto") -> None:
        self.size, self.precision = size, precision

    @torch.no_grad()
    def __call__(
        self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        forward, shape = tuned(network, self.precision, inputs.device), inputs.shape[2:]
        padded = (*(max(self.size, math.ceil(side / 16) * 16) for side in shape[:2]), shape[2])
        box = centred(shape, padded)
        back = tuple(slice(-s.start, side - s.start) for s, side in zip(box, shape, strict=True))
        volumes = (window(image, box).movedim(3, 0) for image in plain(inputs).float())
        logits = [window(forward(slices).movedim(0, 3), back) for slices in volumes]
        return like(torch.stack(logits), inputs)
