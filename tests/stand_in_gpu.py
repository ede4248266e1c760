"""A GPU for machines without one. Its tensors lie on the CPU, but follow CUDA's rules.

They say that they are on cuda:0, and refuse to meet a CPU's tensors or to become numpy arrays.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda:0"), torch.device("cpu")
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
_INDEXING = {"__getitem__", "__setitem__"}


def is_on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _placed(result, on_gpu):
    with torch._C.DisableTorchFunction():
        for tensor in _tensors(result) if on_gpu else ():
            tensor.untyped_storage().is_on_gpu = True
    return result


class StandInGpu(TorchFunctionMode):
    """`calls` counts the operations that ran on it."""

    calls = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        inputs = _tensors((args, kwargs))
        on_gpu = any(map(is_on_gpu, inputs))
        self.calls += on_gpu
        if name == "__get__" and on_gpu and func.__self__.__name__ in ("device", "is_cuda"):
            return GPU if func.__self__.__name__ == "device" else True
        if name in ("numpy", "__array__") and on_gpu:
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return func(*args, **kwargs).copy()
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name in ("to", "cpu", "type_as") or kwargs.get("device") is not None:
            return self._moved(func, name, args, kwargs)
        may_mix = name in _MAY_MIX or (name in _INDEXING and is_on_gpu(args[0]))
        if on_gpu and not may_mix and any(t.ndim and not is_on_gpu(t) for t in inputs):
            raise RuntimeError(f"{name} found two devices, cuda:0 and cpu")
        return _placed(func(*args, **kwargs), on_gpu and name not in _MAY_MIX)

    def _moved(self, func, name, args, kwargs):
        source = args[0] if args and isinstance(args[0], torch.Tensor) else None
        to_gpu = name != "cpu" and source is not None and is_on_gpu(source)
        for value in (*(args[1:] if name in ("to", "type_as") else ()), kwargs.get("device")):
            if isinstance(value, torch.Tensor):
                to_gpu = is_on_gpu(value)
            elif isinstance(value, str | torch.device):
                to_gpu = torch.device(value).type == "cuda"
        if to_gpu and kwargs.get("generator"):
            raise RuntimeError("expected a 'cuda' device type for generator but found 'cpu'")
        args = [CPU if isinstance(arg, str | torch.device) else arg for arg in args]
        result = func(*args, **kwargs | ({"device": CPU} if "device" in kwargs else {}))
        crosses = source is None or is_on_gpu(source) != to_gpu
        return _placed(result.clone() if crosses else result, to_gpu)
