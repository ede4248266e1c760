"""Tuning that changes the whole process. Only entry points call it, never an import."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # from malloc.h


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the kernel, only to fault them in again."""
    _tune({_M_TRIM_THRESHOLD: 2**31 - 1, _M_MMAP_MAX: 0, _M_ARENA_MAX: 1})


def return_freed_volumes() -> None:
    """Keep small freed blocks, but return those of whole volumes, whose sizes differ by case.

    Kept, they would leave holes that add a sixth to a batch's memory. Huge pages make them cheap
    to get again: numpy asks for those by itself, and torch does if told before it is imported.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    _tune({_M_TRIM_THRESHOLD: 2**26, _M_MMAP_THRESHOLD: 2**23, _M_ARENA_MAX: 1})


def _tune(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
