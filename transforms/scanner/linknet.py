"""deepbet's 3D LinkNet, computed from its weights.

deepbet ships its networks as TorchScript, which torch does not support on Python 3.14.
"""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F

Weights = Mapping[str, torch.Tensor]


def brain_probabilities(weights: Weights, cube: torch.Tensor) -> torch.Tensor:
    """Return each voxel's chance of being brain, for (S, S, S) with S a multiple of 32."""

    def layer(name: str, x: torch.Tensor, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{name}.weight"]
        # Instance norm would cancel a bias.
        if "tp_conv" in name:
            return F.instance_norm(F.conv_transpose3d(x, kernel, None, stride, 1, stride - 1))
        return F.instance_norm(F.conv3d(x, kernel, None, stride, kernel.shape[-1] // 2))

    def residual(name: str, x: torch.Tensor, stride: int) -> torch.Tensor:
        shortcut = x if stride == 1 else layer(f"{name}.downsample.0", x, stride)
        x = layer(f"{name}.double_conv.0", x, stride).relu_()
        return layer(f"{name}.double_conv.3", x).add_(shortcut).relu_()

    levels = [F.max_pool3d(layer("init.0", cube[None, None], 2).relu_(), 3, 2, 1)]
    for number, stride in enumerate((1, 2, 2, 2)):
        x = residual(f"down{number}.block1", levels[-1], stride)
        levels.append(residual(f"down{number}.block2", x, 1))
    x = levels.pop()
    for number, stride in enumerate((2, 2, 2, 1)):
        x = layer(f"up{number}.tp_conv.0", layer(f"up{number}.conv1.0", x).relu_(), stride).relu_()
        x = layer(f"up{number}.conv2.0", x).relu_().add_(levels.pop())
    x = layer("conv.0", layer("tp_conv1.0", x, 2).relu_()).relu_()
    # A softmax over two classes is the sigmoid of their difference.
    kernel, bias = weights["tp_conv2.weight"].diff(dim=1), weights["tp_conv2.bias"].diff()
    return F.conv_transpose3d(x, kernel, bias, stride=2).sigmoid_()[0, 0]


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Return the float32 tensors of a TorchScript archive by name, without running its code."""
    with zipfile.ZipFile(path) as archive:
        return dict(_tensors(_Unpickler(archive).load()))


class _Module:
    """Stands for any of the archive's modules, and takes its attributes."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        (self.folder,) = zipfile.Path(archive).iterdir()
        super().__init__((self.folder / "data.pkl").open("rb"))

    def find_class(self, module: str, name: str) -> Any:
        return {"OrderedDict": OrderedDict, "_rebuild_tensor_v2": _tensor}.get(name, _Module)

    def persistent_load(self, pid: Any) -> torch.Tensor:
        content = (self.folder / "data" / pid[2]).read_bytes()
        return torch.frombuffer(bytearray(content), dtype=torch.float32)


def _tensor(storage: torch.Tensor, offset: int, shape: Any, strides: Any, *_: Any) -> torch.Tensor:
    return storage.as_strided(shape, strides, offset)


def _tensors(module: _Module, prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    for name, value in vars(module).items():
        if isinstance(value, _Module):
            yield from _tensors(value, f"{prefix}{name}.")
        elif isinstance(value, torch.Tensor):
            yield prefix + name, value
