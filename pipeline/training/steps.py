"""The parts of a training step that are handed to MONAI's SupervisedTrainer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from monai.engines import PrepareBatch
from monai.handlers import ValidationHandler
from monai.inferers import Inferer, SimpleInferer
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from glioseg.pipeline.compute import autocast, choose_dtype, world_size
from glioseg.pipeline.training.batches import KEYS, Batch
from glioseg.pipeline.training.determinism import steps_of
from glioseg.transforms.core.errors import InputError, unwrapped
from glioseg.transforms.tensors import plain


def on_device(network: nn.Module, device: torch.device, sync_batch_norm: bool = False) -> nn.Module:
    """Return the network on the device; a 2D one in the memory order that runs fastest.

    Args:
        sync_batch_norm: share batch norm's statistics among the processes, if they have GPUs.
    """
    if sync_batch_norm and device.type == "cuda" and world_size() > 1:
        network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
    if _kernel_dims(network) == {2}:
        network.to(memory_format=torch.channels_last)
    return network.to(device)


def replicated(network: nn.Module) -> nn.Module:
    """Return the network, wrapped so that it shares its gradients if there are other processes."""
    is_ready = world_size() == 1 or isinstance(network, DistributedDataParallel)
    return network if is_ready else DistributedDataParallel(network)


def bare(network: nn.Module) -> nn.Module:
    """Undo `replicated`, whose wrapper would put a prefix on every weight's name."""
    return network.module if isinstance(network, DistributedDataParallel) else network


class AugmentedBatch(PrepareBatch):
    """A trainer's `prepare_batch`: moves a batch to the device, and augments it there.

    Args:
        augmentation: a dictionary transform, or a Compose of them. MONAI's own are given one
            sample at a time, and any other the whole (B, C, ...) batch.
    """

    def __init__(self, augmentation: Callable[[Batch], Batch] | None = None) -> None:
        self.augmentation = augmentation
        self._steps = steps_of(augmentation)

    def __call__(
        self, batchdata: Mapping[str, Any], device: Any = None, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        batch = {key: plain(batchdata[key]).to(device, non_blocking=True).float() for key in KEYS}
        for step in self._steps:
            is_stock = type(step).__module__.startswith("monai.")
            batch = _by_sample(step, batch) if is_stock else step(batch)
        image, label = (batch[key] for key in KEYS)
        layout = torch.channels_last if image.ndim == 4 else torch.contiguous_format
        return image.contiguous(memory_format=layout), label


class MixedPrecisionInferer(Inferer):
    """Maps a (B, C, ...) batch to float32 logits, running the network in a narrower type.

    Unlike the engines' own `amp`, it works on a CPU too.

    Args:
        precision: float32, bfloat16, float16, or `auto` for what the hardware does best.
    """

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    def __call__(
        self, inputs: torch.Tensor, network: nn.Module, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        # A CPU's bfloat16 3D convolutions give wrong gradients on small feature maps.
        is_unsafe = inputs.ndim == 5 and inputs.device.type == "cpu"
        with autocast("float32" if is_unsafe else self.precision, inputs.device):
            logits = network(inputs, *args, **kwargs)
        return logits.float().contiguous() if isinstance(logits, torch.Tensor) else logits


def needs_loss_scaling(precision: str, device: torch.device) -> bool:
    """Tell whether a trainer needs `amp`, whose scaling keeps float16 gradients from vanishing."""
    return device.type == "cuda" and choose_dtype(precision, device) == torch.float16


def needs_decollation(parts: Sequence[Any], handlers: Sequence[Any] | None) -> bool:
    """Tell whether a trainer must split each batch into samples, which slows every step.

    Args:
        parts: its postprocessing and metrics, each None if it has none.
        handlers: its handlers. MONAI's expect samples, and ours need none.
    """
    others = (h for h in handlers or () if not type(h).__module__.startswith("glioseg."))
    return any(parts) or any(not isinstance(handler, ValidationHandler) for handler in others)


def require_fitting_samples(trainer: Any) -> None:
    """Refuse a loader of volumes for a network of slices, and the reverse."""
    dims, loader = _kernel_dims(trainer.network), trainer.data_loader
    if not dims or not isinstance(trainer.inferer, SimpleInferer | MixedPrecisionInferer):
        return
    with unwrapped():  # volumes of several shapes would not make a batch
        is_torch_s = isinstance(loader, DataLoader)
        batch = (
            loader.collate_fn([next(iter(loader.dataset))]) if is_torch_s else next(iter(loader))
        )
    if (given := batch["image"].ndim - 2) not in dims:
        raise InputError(
            f"network_def is a {max(dims)}D network, but train::dataloader gives {given}D samples. "
            "Override both, as the overlay segresnet.json does."
        )


def _by_sample(transform: Callable[[Batch], Batch], batch: Batch) -> Batch:
    pairs = zip(*(batch[key] for key in KEYS), strict=True)
    samples = [transform(dict(zip(KEYS, pair, strict=True))) for pair in pairs]
    return {key: torch.stack([plain(sample[key]) for sample in samples]) for key in KEYS}


def _kernel_dims(network: nn.Module) -> set[int]:
    return {weight.ndim - 2 for weight in network.parameters() if weight.ndim > 3}
