"""Running a network on slices as fast as the device allows."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from monai.networks.blocks import Convolution
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from glioseg.pipeline.compute import autocast, choose_dtype
from glioseg.transforms.tensors import plain

Forward = Callable[[torch.Tensor], torch.Tensor]

_PIXELS_PER_CALL = {"cpu": 2**16}  # few enough to stay in the caches
_PIXELS_ON_GPU = 2**21


def tuned(network: Any, precision: str, device: torch.device) -> Forward:
    """Return the network's function, on a copy with batch norm folded and channels last."""
    if isinstance(network, nn.Module) and not isinstance(network, torch.jit.ScriptModule):
        network = copy.deepcopy(network).eval().requires_grad_(False)
        for block in network.modules():
            if isinstance(block, Convolution) and isinstance(block.conv, nn.Conv2d):
                adn = getattr(block, "adn", None)
                if adn and isinstance(adn[0], nn.BatchNorm2d):
                    block.conv, adn[0] = fuse_conv_bn_eval(block.conv, adn[0]), nn.Identity()
        network.to(memory_format=torch.channels_last)
    dtype = choose_dtype(precision, device)

    def forward(batch: torch.Tensor) -> torch.Tensor:
        """Map (N, C, H, W), or (N, C, NEIGHBOURS, H, W), to float32 logits."""
        pixels = _PIXELS_PER_CALL.get(device.type, _PIXELS_ON_GPU)
        chunks = batch.split(max(pixels // math.prod(batch.shape[-2:]), 1))
        with autocast(precision, device):
            logits = [
                network(c.flatten(1, -3).to(dtype, memory_format=torch.channels_last))
                for c in chunks
            ]
        return torch.cat(logits).float()

    return forward


class TunedInferer(Inferer):
    """Maps (B, C, H, W) to logits, in the given precision."""

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    @torch.no_grad()
    def __call__(
        self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        return tuned(network, self.precision, inputs.device)(plain(inputs))
