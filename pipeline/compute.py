"""The one place that chooses device and precision, and that knows of other processes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist

from glioseg.pipeline.progress import log
from glioseg.transforms.core.errors import InputError

# NCCL's own ten minutes are too few where processes read or segment unequal shares of cases.
_LONGEST_WAIT = timedelta(hours=12)
_alone = ContextVar("alone", default=False)


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """Return the named device. `cuda` is this process's GPU, and `auto` is too if it works."""
    own_gpu = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if name == "auto":
        return own_gpu if torch.cuda.is_available() and _is_usable(own_gpu) else torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError, TypeError:
        raise InputError(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.") from None
    if device.type != "cuda":
        return device
    device = own_gpu if device.index is None else device
    if device != own_gpu and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        raise InputError(f"Under torchrun, each process needs its own GPU, not {device}. Use cuda.")
    if fault := _fault_of(device):
        raise InputError(f"{fault} Use --device cpu, or install a build of torch that suits it.")
    return device


@cache
def _is_usable(gpu: torch.device) -> bool:
    if fault := _fault_of(gpu):
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # processes must agree on the kind of device
            raise InputError(f"{fault} Start one process for each GPU, or use --device cpu.")
        log.warning("%s The CPU is used instead.", fault)
    return not fault


def _fault_of(gpu: torch.device) -> str | None:
    """Say why a GPU can't be used. torch may see a card for which it has no kernels."""
    if gpu.index >= torch.cuda.device_count():
        return f"torch sees no GPU {gpu}."
    try:
        torch.ones(1, device=gpu).add(1).item()
    except RuntimeError as error:
        return f"torch can't compute on the GPU {gpu} ({str(error).splitlines()[0]})."
    return None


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
    """Return a context in which a network runs in the named precision, on any device."""
    dtype = choose_dtype(precision, device)
    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else None, enabled=reduced)


def fits_on(device: torch.device, size_bytes: int) -> bool:
    """Tell whether data can stay on a GPU and leave room to train."""
    return device.type == "cuda" and size_bytes < torch.cuda.mem_get_info(device)[0] / 3


@contextmanager
def process_group(device: torch.device, timeout: timedelta = _LONGEST_WAIT) -> Iterator[None]:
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
    """Return this process's number, from 0."""
    return dist.get_rank() if world_size() > 1 else 0


def world_size() -> int:
    """Return how many processes share the work."""
    return dist.get_world_size() if dist.is_initialized() and not _alone.get() else 1


def own_share[Item](items: Sequence[Item]) -> Sequence[Item]:
    """Deal the items among the processes, each to exactly one."""
    return items[rank() :: world_size()]


def gathered[Item](items: list[Item]) -> list[Item]:
    """Return every process's items, in the order of their ranks, once all have arrived here."""
    if world_size() == 1:
        return items
    shares: list[Any] = [None] * world_size()
    dist.all_gather_object(shares, items)
    return [item for share in shares for item in share]


def wait_for_all() -> None:
    """Return once every process has called it."""
    gathered([])
