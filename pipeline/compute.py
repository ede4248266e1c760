"""The one place that chooses device and precision, and that knows of other processes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from glioseg.transforms.core.errors import InputError

Item = TypeVar("Item")

_alone = ContextVar("alone", default=False)


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """Return the named device; `auto` is this process's GPU if there is one."""
    if name == "auto":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"torch sees no GPU {device}. Use --device cpu, or install its CUDA build."
        )
    return device


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return the named type; `auto` is the narrowest that the hardware computes natively."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    cpu = torch.cpu.get_capabilities()
    native = device.type == "cpu" and (cpu.get("avx512_bf16") or cpu.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def autocast(precision: str, device: torch.device) -> torch.autocast:
    dtype = choose_dtype(precision, device)
    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else None, enabled=reduced)


def fits_on(device: torch.device, size_bytes: int) -> bool:
    """Tell whether data can stay on a GPU and leave room to train."""
    return device.type == "cuda" and size_bytes < torch.cuda.mem_get_info(device)[0] / 3


@contextmanager
def process_group(device: torch.device, timeout: timedelta | None = None) -> Iterator[None]:
    """Join the other processes for a while, if `torchrun` started several."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timeout)
    try:
        yield
    finally:
        dist.destroy_process_group()


@contextmanager
def alone() -> Iterator[None]:
    """Work for a while as if this were the only process."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() and not _alone.get() else 1


def own_share(items: Sequence[Item]) -> Sequence[Item]:
    """Deal the items among the processes, each to exactly one."""
    return items[rank() :: world_size()]


def gathered(items: list[Item]) -> list[Item]:
    """Return every process's items, in the order of their ranks, once all have arrived here."""
    if world_size() == 1:
        return items
    shares: list[Any] = [None] * world_size()
    dist.all_gather_object(shares, items)
    return [item for share in shares for item in share]


def wait_for_all() -> None:
    gathered([])
