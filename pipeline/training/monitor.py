"""Measuring each epoch of training, and checking it before anything else sees it."""

import math
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines.utils import IterationEvents
from torch.optim.swa_utils import update_bn

from glioseg.pipeline.compute import autocast, gathered, world_size
from glioseg.pipeline.training.metrics import confusion_counts, pooled_metrics
from glioseg.pipeline.training.steps import bare
from glioseg.transforms.classes import region_logits
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.tensors import plain

_EARLY_STEPS = 64
_COUNTED_BATCHES = 12  # of each epoch: counting them all would slow training


class TrainingMonitor:
    """Leaves each epoch's loss, learning rate and pooled metrics in the trainer's `state.metrics`.

    It stops a run whose loss or weights are no longer finite. In a new network's first steps it
    takes batch norm's statistics from the epoch's last batch, because the running averages trail
    so far behind the weights that the model would predict nothing.
    """

    def __init__(self) -> None:
        self._losses: list[torch.Tensor] = []
        self._counts: list[torch.Tensor] = []
        self._last_step: dict[str, Any] = {}

    def attach(self, engine: Engine) -> None:
        """Watch a SupervisedTrainer's steps."""
        engine.add_event_handler(IterationEvents.LOSS_COMPLETED, self._record_step)
        # Not on EPOCH_COMPLETED, so that it precedes validation in any order of handlers.
        engine.add_event_handler(Events.ITERATION_COMPLETED(self._ends_epoch), self._end_epoch)

    def _ends_epoch(self, engine: Engine, iteration: int) -> bool:
        return iteration % engine.state.epoch_length == 0

    def _record_step(self, engine: Any) -> None:
        """Keep the step's figures on the device, so that a GPU is not kept waiting."""
        state, output = engine.state, engine.state.output
        self._losses.append(plain(output["loss"].detach()))
        self._last_step = {"image": output["image"], "lr": engine.optimizer.param_groups[0]["lr"]}
        is_counted = state.iteration % math.ceil(state.epoch_length / _COUNTED_BATCHES) == 0
        pred, label = output["pred"], plain(output["label"])
        if is_counted and getattr(pred, "shape", ())[2:] == label.shape[2:]:
            pred = region_logits(plain(pred.detach()), label.shape[1]) > 0
            self._counts.append(confusion_counts(pred.transpose(0, 1), label.transpose(0, 1)))

    def _end_epoch(self, engine: Any) -> None:
        network = bare(engine.network)
        loss = sum(gathered([torch.stack(self._losses).mean().item()])) / world_size()
        self._renew_early_statistics(engine)
        tensors = network.state_dict().values()
        if not math.isfinite(loss) or not torch.stack([t.isfinite().all() for t in tensors]).all():
            raise InputError(
                f"The loss or the weights stopped being finite in epoch {engine.state.epoch}. The "
                "last good checkpoint, if any, is kept. Start anew with a lower learning_rate."
            )
        if world_size() > 1:  # each process has its own running statistics from its last batch
            for buffer in network.buffers():
                torch.distributed.broadcast(buffer, src=0)
        metrics = {"loss": loss, "learning_rate": self._last_step["lr"]}
        if self._counts:
            counts = torch.stack(gathered([torch.stack(self._counts).sum(dim=0).cpu()])).sum(dim=0)
            metrics |= {name: v.nanmean().item() for name, v in pooled_metrics(counts).items()}
        engine.state.metrics.update(metrics)
        self._losses, self._counts = [], []

    def _renew_early_statistics(self, engine: Any) -> None:
        network, steps = bare(engine.network), engine.state.iteration
        seen = (n for name, n in network.named_buffers() if "num_batches_tracked" in name)
        if steps <= _EARLY_STEPS and all(batches <= steps for batches in seen):
            with autocast(getattr(engine.inferer, "precision", "float32"), engine.state.device):
                update_bn([self._last_step["image"]], network)
