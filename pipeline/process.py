"""Tuning that changes the whole process. Only entry points call it, never an import."""

import ctypes
import gc
import importlib
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
# MONAI imports each of these if it is installed, for features that segmenting never uses.
_UNUSED_BY_MONAI = (
    *("matplotlib", "pandas", "pydicom", "SimpleITK", "itk", "onnx", "onnxruntime", "tensorboard"),
    *("scipy.signal", "scipy.stats", "torchvision", "transformers", "mlflow", "skimage", "cv2"),
)


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def import_monai_quickly() -> None:
    """Import MONAI without its idle optional packages, which stay importable for everyone else."""
    hidden = [name for name in _UNUSED_BY_MONAI if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()  # imports make many objects, and no garbage
    try:
        importlib.import_module("monai.bundle")
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
