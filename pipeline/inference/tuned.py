"""Running a network on slices as fast as the device allows."""

import copy
import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from monai.inferers import Inferer
from monai.networks.blocks import Convolution
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from glioseg.pipeline.compute import autocast
from glioseg.transforms.tensors import plain

Forward = Callable[[torch.Tensor], torch.Tensor]

_PIXELS_PER_CALL = {"cpu": 2**17}  # few enough to stay in the caches
_PIXELS_ON_GPU = 2**21

# Each network's tuned copy, with checksums that tell when training has changed the original.
_copies: WeakKeyDictionary[nn.Module, tuple[list[float], nn.Module]] = WeakKeyDictionary()


def _tuned_copy(network: nn.Module) -> nn.Module:
    """Return the network for inference, with batch norm folded in and channels last."""
    sums = [tensor.sum().float() for tensor in network.state_dict().values()]
    checksums = [hash(sums[0].device), *torch.stack(sums).tolist()] if sums else []
    if network not in _copies or _copies[network][0] != checksums:
        folded = copy.deepcopy(network).eval().requires_grad_(False)
        for block in folded.modules():
            if isinstance(block, Convolution) and isinstance(block.conv, nn.Conv2d):
                adn = getattr(block, "adn", None)
                if adn and isinstance(adn[0], nn.BatchNorm2d):
                    block.conv, adn[0] = fuse_conv_bn_eval(block.conv, adn[0]), nn.Identity()
        _copies[network] = checksums, folded.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return _copies[network][1]


def tuned(network: Any, precision: str, device: torch.device) -> Forward:
    """Return a function from (N, C, H, W), or (N, C, NEIGHBOURS, H, W), to float32 logits."""
    if isinstance(network, nn.Module) and not isinstance(network, torch.jit.ScriptModule):
        network = _tuned_copy(network)

    def forward(batch: torch.Tensor) -> torch.Tensor:
        pixels = len(batch) * math.prod(batch.shape[-2:])
        calls = math.ceil(pixels / _PIXELS_PER_CALL.get(device.type, _PIXELS_ON_GPU))
        with autocast(precision, device):
            return torch.cat([network(part.flatten(1, -3)) for part in batch.chunk(calls)]).float()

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
