"""A FoldedUNet as an ONNX graph of 8-bit integers.

ONNX Runtime's own quantiser leaves the transposed convolutions in float32, and gives all of a
layer's channels one scale. This graph stays in bytes from its input to its last layer.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import torch
from monai.networks.blocks import Convolution
from onnx import ModelProto
from torch import nn

from glioseg.pipeline.inference.byte_graph import ByteGraph
from glioseg.pipeline.inference.tuned import folded
from glioseg.pipeline.networks import FoldedUNet


def quantised_graph(network: FoldedUNet, slabs: Iterable[np.ndarray]) -> ModelProto:
    """Return a graph that maps `image`, (N, C, H, W) float32, to the network's `logits`.

    Args:
        network: trained, on the CPU.
        slabs: (N, C, H, W) inputs like those that it will meet, which set each channel's range.
    """
    exact: Any = folded(network)
    graph, unet = ByteGraph(_ranges(exact, slabs)), exact.unet
    image = graph.image(exact)
    levels = [graph.convolved(graph.convolved(image, unet.conv_0[0], True), unet.conv_0[1])]
    for down in (unet.down_1, unet.down_2, unet.down_3, unet.down_4):
        levels.append(reduce(graph.convolved, down.convs, graph.pooled(levels[-1])))
    features = levels.pop()
    for up in (unet.upcat_4, unet.upcat_3, unet.upcat_2, unet.upcat_1):
        skip, upsampled = levels.pop(), graph.upsampled(features, up.upsample.deconv)
        joined = graph.joined(skip, graph.widened(upsampled, skip) if up.is_pad else upsampled)
        features = reduce(graph.convolved, up.convs, joined)
    return graph.model(graph.logits(features, unet.final_conv), channels=len(image.step) // 2)


def _ranges(network: nn.Module, slabs: Iterable[np.ndarray]) -> dict[nn.Module, np.ndarray]:
    """Return each channel's (least, greatest, mean) value in the input and each layer's output."""
    seen: dict[nn.Module, list[torch.Tensor]] = {}

    def record(layer: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        values = inputs[0] if layer is network else output
        summary = [over(values, (0, 2, 3)) for over in (torch.amin, torch.amax, torch.mean)]
        seen.setdefault(layer, []).append(torch.stack(summary))

    for layer in network.modules():
        if isinstance(layer, FoldedUNet | Convolution | nn.ConvTranspose2d):
            layer.register_forward_hook(record)
    for batch in slabs:
        network(torch.from_numpy(batch))
    batches = {layer: torch.stack(summaries).numpy() for layer, summaries in seen.items()}
    return {
        layer: np.stack([each[:, 0].min(0), each[:, 1].max(0), each[:, 2].mean(0)])
        for layer, each in batches.items()
    }
