"""Any network as a float32 ONNX graph that takes images of any size."""

import io
import warnings
from typing import Any

import onnx
import torch
from monai.networks.nets import BasicUNet
from monai.networks.nets.basic_unet import UpCat
from torch import nn
from torch.nn import functional as F

from glioseg.pipeline.inference.tuned import folded, is_3d

_SMALLEST = 32  # a side that four poolings and a folding leave one pixel of


def float_graph(network: nn.Module, channels: int) -> onnx.ModelProto:
    """Return a graph that maps `image`, (N, C, H, W) or (N, C, X, Y, Z), to `logits`.

    A side that the network can't take is padded with zeros at its end, and cropped afterwards.

    Args:
        network: trained, on the CPU.
        channels: C.
    """
    axes = ("x", "y", "z") if is_3d(network) else ("height", "width")
    free = {0: "batch", **dict(enumerate(axes, start=2))}
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of the exporter's age, and of traced sizes
        torch.onnx.export(
            _AnySize(folded(network)).eval(),
            (torch.zeros(1, channels, *[_SMALLEST] * len(axes)),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": free, "logits": free},
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


class _AnySize(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.multiple = network, 8 if isinstance(network, BasicUNet) else 16
        for parent in list(network.modules()):
            for name, level in parent.named_children():
                if isinstance(level, UpCat) and level.is_pad:
                    setattr(parent, name, _PaddingUpCat(level))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        sides: Any = image.shape[2:]  # tensors, while it is traced
        padding = []
        for side in reversed(sides):
            whole = ((side + self.multiple - 1) // self.multiple * self.multiple).clamp(_SMALLEST)
            padding += [0, whole - side]
        return _cropped(self.network(F.pad(image, padding)), sides)


class _PaddingUpCat(nn.Module):
    """MONAI's level pads an odd side under an `if`, of which tracing would keep one branch."""

    def __init__(self, level: UpCat) -> None:
        super().__init__()
        self.level = level

    def forward(self, low: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        upsampled = F.pad(self.level.upsample(low), [0, 1] * (low.ndim - 2), "replicate")
        return self.level.convs(torch.cat([skip, _cropped(upsampled, skip.shape[2:])], dim=1))


def _cropped(values: torch.Tensor, sides: Any) -> torch.Tensor:
    return values[(slice(None), slice(None), *(slice(side) for side in sides))]
