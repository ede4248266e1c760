"""The trainer of every bundle."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, cast

import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from monai.engines.utils import IterationEvents
from monai.inferers import Inferer
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import update_bn

from glioseg.pipeline.compute import autocast, choose_dtype, gathered, rank, world_size
from glioseg.pipeline.training.batches import Batch
from glioseg.pipeline.training.figures import confusion_counts, pooled_figures, predicted
from glioseg.transforms.core.errors import InputError

_WARM_UP_SHARE = 0.03
_TIMED_STEPS = 8
_EARLY_STEPS = 64


def warm_up_and_decay(done: float) -> float:
    """Return the learning rate's factor, once this share of the steps is done."""
    return min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))


def on_device(network: nn.Module, device: torch.device, sync_batch_norm: bool = False) -> nn.Module:
    """Place a network for training, in the memory order that convolutions run fastest in."""
    if sync_batch_norm and device.type == "cuda" and world_size() > 1:
        network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class Trainer(SupervisedTrainer):
    """A SupervisedTrainer with mixed precision on any device, and epochs that repeat exactly.

    Each epoch seeds torch from the seed and its own number, and the schedule depends on the step
    alone. So `snapshot()` at the end of an epoch is all that a resumed run needs.

    Args:
        augmentation: maps a batch on the device to another.
        schedule: maps the share of steps done to a factor for the learning rate.
    """

    def __init__(
        self,
        device: torch.device,
        max_epochs: int,
        train_data_loader: Any,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss_function: Callable[..., torch.Tensor],
        inferer: Inferer,
        train_handlers: Sequence[Any] = (),
        augmentation: Callable[[Batch], Batch] | None = None,
        schedule: Callable[[float], float] | None = None,
        precision: str = "auto",
        seed: int = 0,
    ) -> None:
        super().__init__(
            device,
            max_epochs,
            train_data_loader,
            network,
            optimizer,
            loss_function,
            decollate=False,
        )
        self.inferer, self.augmentation, self.schedule = inferer, augmentation, schedule
        self.precision, self.seed = precision, seed
        self._rates = [group["lr"] for group in optimizer.param_groups]
        self._loss_sum = torch.zeros((), device=device)
        self._counts: list[torch.Tensor] = []
        self._scaler = torch.amp.GradScaler(
            device.type, enabled=choose_dtype(precision, device) == torch.float16
        )
        self._replica = DistributedDataParallel(network) if world_size() > 1 else network
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        self._register_handlers(train_handlers)  # after ours, so that they see a checked epoch

    def run(self) -> None:
        if not len(self.data_loader.dataset):
            raise InputError("There are no cases to train on. Set dataset_dir.")
        super().run()

    def _start_epoch(self) -> None:
        torch.manual_seed((self.seed * 2**20 + self.state.epoch) * 2**12 + rank())
        self._loss_sum.zero_()
        self._counts.clear()
        self._replica.train()

    def _iteration(self, engine: Any, batchdata: Batch) -> dict[str, torch.Tensor]:
        if self.schedule:
            steps = self.state.max_epochs * self.state.epoch_length
            factor = self.schedule((self.state.iteration - 0.5) / steps)
            for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
                group["lr"] = rate * factor
        self.state.output = self._step(batchdata)
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output

    def _step(self, batch: Batch) -> dict[str, torch.Tensor]:
        batch = {k: v.to(self.state.device, non_blocking=True).float() for k, v in batch.items()}
        if self.augmentation:
            batch = self.augmentation(batch)
        image = batch["image"].contiguous(memory_format=torch.channels_last)
        with autocast(self.precision, self.state.device):
            logits = self.inferer(image, self._replica)
        loss = self.loss_function(logits.float().contiguous(), batch["label"]).mean()
        self.optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self.optimizer)
        self._scaler.update()
        self._loss_sum += loss.detach()
        pred = predicted(logits.detach(), batch["label"])
        self._counts.append(confusion_counts(pred, batch["label"]).sum(dim=0))
        return {**batch, "pred": logits.detach(), "loss": loss.detach()}

    def _end_epoch(self) -> None:
        """Read the loss, once an epoch so that a GPU is not kept waiting, and check it."""
        loss = sum(gathered([self._loss_sum.item()])) / (world_size() * self.state.epoch_length)
        self._renew_early_statistics()
        tensors = self.network.state_dict().values()
        if not math.isfinite(loss) or not torch.stack([t.isfinite().all() for t in tensors]).all():
            raise InputError(
                f"The loss or the weights stopped being finite in epoch {self.state.epoch}. The "
                "last good checkpoint, if any, is kept. Start anew with a lower learning_rate."
            )
        if world_size() > 1:  # each process has its own running statistics from its last batch
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, src=0)
        counts = torch.stack(gathered([torch.stack(self._counts).sum(dim=0).cpu()])).sum(dim=0)
        self.state.metrics = {"loss": loss, "learning_rate": self.optimizer.param_groups[0]["lr"]}
        self.state.metrics |= {name: v.mean().item() for name, v in pooled_figures(counts).items()}

    def _renew_early_statistics(self) -> None:
        """In a new network's first steps, take batch norm's statistics from the last batch.

        Its running averages trail so far behind the weights that the model would predict nothing.
        """
        steps = self.state.iteration
        seen = (n for name, n in self.network.named_buffers() if "num_batches_tracked" in name)
        if steps <= _EARLY_STEPS and all(batches <= steps for batches in seen):
            with autocast(self.precision, self.state.device):
                update_bn([cast(Batch, self.state.output)["image"]], self.network)

    def snapshot(self) -> dict[str, Any]:
        return {
            "epoch": self.state.epoch,
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.network.load_state_dict(snapshot["network"])
        self.optimizer.load_state_dict(snapshot["optimizer"])
        if snapshot["scaler"]:
            self._scaler.load_state_dict(snapshot["scaler"])
        self.state.epoch = snapshot["epoch"]
        self.state.iteration = snapshot["epoch"] * self.state.epoch_length

    def seconds_per_step(self) -> float:
        """Time a few real steps, and undo them."""
        before = copy.deepcopy(self.snapshot())
        self._replica.train()
        batches = (batch for _ in range(_TIMED_STEPS) for batch in self.data_loader)
        ends = []
        for batch in islice(batches, _TIMED_STEPS):
            self._step(batch)["loss"].item()
            ends.append(time.perf_counter())
        self.restore(before)
        return float(torch.tensor(ends, dtype=torch.float64).diff().median())
