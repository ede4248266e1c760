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

from glioseg.pipeline.compute import autocast
from glioseg.pipeline.inference.exported import Exported
from glioseg.pipeline.inference.graphs import (
    PRECISIONS,
    Graph,
    mean_logits,
    open_graph,
    stored_graphs,
)
from glioseg.pipeline.model_folders import find_bundle
from glioseg.pipeline.networks import Ensemble, FoldedUNet
from glioseg.pipeline.weights import network_digest
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.tensors import like, plain

Forward = Callable[[torch.Tensor], torch.Tensor]

_PIXELS_PER_CALL = {"cpu": 2**17}  # few enough to stay in the caches
_PIXELS_ON_GPU = 2**21


def tuned(network: Any, precision: str, device: torch.device) -> Forward:
    """Return a function from (N, C, H, W), or (N, C, NEIGHBOURS, H, W), to float32 logits.

    On a CPU, a network whose weights have been saved as graphs runs as those, so that it gives
    the very mask of `glioseg segment`. The function keeps the weights that the network has now.

    Args:
        network: a 2D module, or any function of such batches.
        precision: `auto`, or the name of a floating-point type.
    """
    if device.type == "cpu" and (graphs := graphs_of(network, precision)):
        return lambda x: torch.from_numpy(mean_logits(graphs, x.flatten(1, -3).numpy(force=True)))
    if isinstance(network, nn.Module) and not isinstance(network, torch.jit.ScriptModule):
        if is_3d(network):
            raise InputError(
                "The network is 3D, but the config's `inferer` cuts slices. Give it a 3D one, such "
                "as SlidingWindowInferer, as the overlay segresnet.json does."
            )
        network = folded(network).to(memory_format=torch.channels_last)

    def forward(batch: torch.Tensor) -> torch.Tensor:
        pixels = len(batch) * math.prod(batch.shape[-2:])
        calls = math.ceil(pixels / _PIXELS_PER_CALL.get(device.type, _PIXELS_ON_GPU))
        with autocast(precision, device):
            return torch.cat([network(part.flatten(1, -3)) for part in batch.chunk(calls)]).float()

    return forward


def graphs_of(network: Any, precision: str) -> list[Graph]:
    """Return the graphs that hold a network's or an ensemble's very weights, if all exist."""
    if isinstance(network, Exported):
        return [network.graph(precision)]
    graphs = []
    for member in network.members if isinstance(network, Ensemble) else [network]:
        if not isinstance(member, FoldedUNet) or precision not in PRECISIONS:
            return []
        root = getattr(member, "root", None) or find_bundle(None)
        stored = stored_graphs(root, network_sha256=network_digest(member))
        if not (graph := open_graph(stored, precision)):
            return []
        graphs.append(graph)
    return graphs


def folded(network: nn.Module) -> nn.Module:
    """Return a copy of a network for inference, with batch norm folded into its convolutions."""
    result = copy.deepcopy(network).eval()
    for block in result.modules():
        if isinstance(block, Convolution) and isinstance(block.conv, nn.Conv2d):
            adn = getattr(block, "adn", None)
            if adn and isinstance(adn[0], nn.BatchNorm2d):
                block.conv, adn[0] = fuse_conv_bn_eval(block.conv, adn[0]), nn.Identity()
    return result.requires_grad_(False)


def is_3d(network: nn.Module) -> bool:
    """Tell whether a network takes volumes, not slices."""
    return any(isinstance(layer, nn.Conv3d) for layer in network.modules())


class TunedInferer(Inferer):
    """Maps (B, C, H, W) to float32 logits of the same height and width.

    Args:
        precision: `auto` for the narrowest type that the device computes natively, or its name.
    """

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    @torch.no_grad()
    def __call__(
        self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        return like(tuned(network, self.precision, inputs.device)(plain(inputs)), inputs)
