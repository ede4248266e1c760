"""The layers of a FoldedUNet as ONNX operators on bytes, with channels last.

Each channel has its own step, which is folded into the weights before and after it. So every
operator's own scales are 1, but for those of its weights.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from monai.networks.blocks import Convolution
from onnx import ModelProto, TensorProto, helper, numpy_helper
from torch import nn

from glioseg.pipeline.inference.graphs import SELF_TEST
from glioseg.pipeline.networks import FoldedUNet

_HEADROOM = 1.25  # for a patient whose values exceed any that calibration saw
_INPUT_HEADROOM = 1.5
_FINER = 8  # the step of the input's first byte, over that of its second
_LEAST_SHARE = 0.1  # of the widest channel's range
# Without VNNI, an x86 CPU adds the products of each pair of channels in 16 bits. Two weights that
# add up to no more than this can't overflow those, even after each is rounded.
_PAIR_LIMIT = 126
_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators


@dataclass(frozen=True)
class _Bytes:
    """An (N, H, W, C) uint8 tensor in the graph, which stands for `(byte - zero) * step`."""

    name: str
    step: np.ndarray  # these three have a value for each channel
    zero: np.ndarray
    mean: np.ndarray
    padded: bool = False


class ByteGraph:
    """Collects the nodes of a graph, a layer at a time.

    Args:
        ranges: (3, C) for the network's input and for each layer's output: each channel's least,
            greatest and mean value.
    """

    def __init__(self, ranges: dict[nn.Module, np.ndarray]) -> None:
        self.ranges = ranges
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, whose inputs are names or constant arrays, and return its output's name."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def image(self, network: FoldedUNet) -> _Bytes:
        """Add the image's channels, and then what rounding took from each.

        One byte can't both reach bright vessels and resolve faint oedema: rounding the input
        alone would cause half of the graph's error.
        """
        least, greatest, mean = self.ranges[network]
        low, high = min(least.min(), -1), max(greatest.max(), 1)
        step = np.float32((high - low) * _INPUT_HEADROOM / 255)
        zero, fine = np.uint8(np.rint(255 * low / (low - high))), step / np.float32(_FINER)
        coarse = self.node("QuantizeLinear", "image", step, zero)
        rest = self.node("Sub", "image", self.node("DequantizeLinear", coarse, step, zero))
        name = self.node("Concat", coarse, self.node("QuantizeLinear", rest, fine, zero), axis=1)
        name = self.node("Transpose", name, perm=[0, 2, 3, 1])
        steps = np.repeat([step, fine], len(mean))
        return _Bytes(name, steps, np.full_like(steps, zero), np.pad(mean, (0, len(mean))))

    def convolved(self, x: _Bytes, block: Convolution, folding: bool = False) -> _Bytes:
        """Add a 3x3 convolution and its ReLU, which is the bytes' own floor at zero.

        Args:
            folding: it is the first, on the two parts of `image`. A 6x6 kernel with a stride of 2
                folds 2x2 pixels into channels on the way.
        """
        kernel = block.conv.weight
        kernel = torch.pixel_shuffle(kernel, 2).repeat(1, 2, 1, 1) if folding else kernel
        _, greatest, mean = self.ranges[block]
        y = _Bytes("", _steps(greatest), np.zeros_like(mean), mean)
        stride = 2 if folding else 1
        attributes = {"strides": [stride] * 2, "pads": [0 if x.padded else stride] * 4}
        return self._convolution(x, kernel, block.conv.bias, y, **attributes)

    def pooled(self, x: _Bytes) -> _Bytes:
        """Add max pooling over 2x2 pixels."""
        sizes = {"kernel_shape": [2, 2], "strides": [2, 2]}
        return replace(x, name=self.node("NhwcMaxPool", x.name, domain=_RUNTIME, **sizes))

    def upsampled(self, x: _Bytes, layer: nn.ConvTranspose2d) -> _Bytes:
        """Add a 1x1 convolution that gives 2x2 pixels as channels, and spread those out."""
        least, greatest, mean = self.ranges[layer]
        step, zero = _steps(2 * np.maximum(greatest, -least)), np.full_like(mean, 128)
        kernel = layer.weight.permute(2, 3, 1, 0).flatten(0, 2)[..., None, None]
        four = _Bytes("", np.tile(step, 4), np.tile(zero, 4), np.tile(mean, 4))
        name = self._convolution(x, kernel, torch.tile(layer.bias, (4,)), four).name  # type: ignore[arg-type]
        name = self.node("Reshape", name, [0, 0, 0, 2, -1])
        name = self.node("Transpose", name, perm=[0, 1, 3, 2, 4])
        doubled = self.node("Mul", self.node("Shape", x.name), [1, 2, 2, 0])
        name = self.node("Reshape", name, self.node("Add", doubled, [0, 0, 0, len(step)]))
        return _Bytes(name, step, zero, mean)

    def widened(self, x: _Bytes, other: _Bytes) -> _Bytes:
        """Repeat the last row or column where pooling an odd side lost one."""
        lack = self.node("Sub", self.node("Shape", other.name), self.node("Shape", x.name))
        pads = self.node("Concat", [0, 0, 0, 0], self.node("Mul", lack, [0, 1, 1, 0]), axis=0)
        return replace(x, name=self.node("Pad", x.name, pads, mode="edge"))

    def joined(self, *parts: _Bytes) -> _Bytes:
        """Concatenate channels. Their zeros differ, so each part gets its own border first."""
        names = [self.node("Pad", x.name, [0, 1, 1, 0] * 2, np.uint8(x.zero[0])) for x in parts]
        step, zero, mean = np.hstack([(x.step, x.zero, x.mean) for x in parts])
        return _Bytes(self.node("Concat", *names, axis=3), step, zero, mean, padded=True)

    def logits(self, x: _Bytes, layer: nn.Conv2d) -> str:
        """Add the last layer, whose result stays in float32, and unfold its pixels."""
        weights, scale, bias = _integer_weights(x, layer.weight, layer.bias)
        matrix, one = weights[..., 0, 0].T, np.float32(1)
        inputs = (x.name, matrix, one, scale, "", "", bias)
        name = self.node("MatMulIntegerToFloat", *inputs, domain=_RUNTIME)
        name = self.node("Transpose", name, perm=[0, 3, 1, 2])
        return self.node("DepthToSpace", name, blocksize=2, mode="CRD")

    def model(self, logits: str, channels: int) -> ModelProto:
        """Return the graph. Its `self_test` is right where `_PAIR_LIMIT` prevents saturation."""
        # In this pattern each pair of channels has one large weight, but any other pairing has two.
        pattern = (np.bitwise_count(np.arange(32)) % 2 * 127).astype(np.int8)
        weights = np.tile(pattern[:, None, None], (16, 1, 3, 3))
        scale = np.float32(SELF_TEST / (255 * int(weights[0].sum())))
        image, one, zero = np.full((1, 3, 3, 32), 255, np.uint8), np.float32(1), np.uint8(0)
        inputs = (image, one, zero, weights, scale, np.int8(0), one, zero)
        self_test = self.node("QLinearConv", *inputs, domain=_RUNTIME, channels_last=1)
        for source, name in ((logits, "logits"), (self_test, "self_test")):
            self.nodes.append(helper.make_node("Identity", [source], [name]))
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            self.nodes,
            "FoldedUNet",
            [describe("image", TensorProto.FLOAT, ["batch", channels, "height", "width"])],
            [
                describe("logits", TensorProto.FLOAT, None),
                describe("self_test", TensorProto.UINT8, None),
            ],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _convolution(self, x: _Bytes, kernel: Any, bias: Any, y: _Bytes, **more: Any) -> _Bytes:
        weights, scale, bias = _integer_weights(x, kernel, bias)
        # The operator takes one zero for all channels; the others' offsets go in the bias.
        offsets = np.einsum("oihw,i->o", weights.astype(float), x.zero - x.zero[0])
        integer_bias = np.rint((bias + y.zero * y.step) / scale - offsets).astype(np.int32)
        one = np.float32(1)
        inputs = (
            *(x.name, one, np.uint8(x.zero[0])),
            *(weights, np.float32(scale / y.step), np.zeros(len(weights), np.int8)),
            *(one, np.uint8(0), integer_bias),
        )
        name = self.node("QLinearConv", *inputs, domain=_RUNTIME, channels_last=1, **more)
        return replace(y, name=name)


def _steps(spans: np.ndarray) -> np.ndarray:
    """Return each channel's step, with room for one that calibration hardly excited."""
    return np.maximum(spans, max(_LEAST_SHARE * spans.max(), 1e-3)) * _HEADROOM / 255


def _integer_weights(x: _Bytes, kernel: Any, bias: Any) -> tuple[np.ndarray, ...]:
    """Return (O, I, H, W) int8 weights for these bytes, and each output's scale and bias."""
    exact = kernel.numpy() * x.step[:, None, None]
    scale = np.maximum(_largest_pairs(exact) / _PAIR_LIMIT, 1e-7)
    # Each rounding error is carried to the next pixel of the kernel, whose input is much the same.
    running = np.rint((exact / scale[:, None, None, None]).reshape(*exact.shape[:2], -1).cumsum(2))
    weights = np.diff(running, prepend=0).reshape(exact.shape)
    # What rounding adds to an output on average is taken out of its bias.
    drift = np.einsum("oihw,i->o", weights * scale[:, None, None, None] - exact, x.mean / x.step)
    return weights.astype(np.int8), scale.astype(np.float32), (bias.numpy() - drift).astype("f4")


def _largest_pairs(kernel: np.ndarray) -> np.ndarray:
    """Return, for each output of (O, I, H, W), the most that two adjacent weights can add up to."""
    rows = np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1)
    pairs = np.pad(rows, [(0, 0), (0, rows.shape[1] % 2)]).reshape(len(kernel), -1, 2)
    return np.maximum(np.abs(pairs.sum(axis=2)), np.abs(pairs).max(axis=2)).max(axis=1)
