"""Validation on the network's own grid: loss, Dice and the confusion-matrix metrics."""

import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import SupervisedEvaluator
from monai.inferers import Inferer
from monai.metrics import DiceMetric
from torch import nn

from glioseg.pipeline.compute import gathered
from glioseg.pipeline.training.batches import Batch
from glioseg.pipeline.training.figures import confusion_counts, pooled_figures, predicted
from glioseg.transforms.core.labels import NETWORK_REGIONS

_EXAMPLES = 8


class Validator(SupervisedEvaluator):
    """Leaves its figures in `state.metrics`, and some (image, truth, prediction) in `examples`.

    `dice_mean` is a mean over cases, in which an empty truth scores 1 if the prediction is empty
    too and 0 if not. The others pool all voxels, and are 0 where they are undefined. With several
    regions, each figure is their mean, and `<figure>_<region>` gives each.
    """

    def __init__(
        self,
        device: torch.device,
        val_data_loader: Any,
        network: nn.Module,
        inferer: Inferer,
        loss_function: Callable[..., torch.Tensor],
        key_metric: str,
        regions: Sequence[str] = NETWORK_REGIONS,
        val_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(device, val_data_loader, network, inferer=inferer, decollate=False)
        self.loss_function, self.regions = loss_function, regions
        self.state.key_metric_name = key_metric
        self.examples: list[tuple[torch.Tensor, ...]] = []
        self.case_dice = self.case_counts = torch.empty(0)  # (case, region) and (case, region, 4)
        self._rows: list[tuple[torch.Tensor, ...]] = []
        self.add_event_handler(Events.EPOCH_COMPLETED, self._summarise)
        self._register_handlers(val_handlers)

    def run(self, global_epoch: int = 1) -> None:
        self._rows, self.examples = [], []
        if self.state.epoch_length:
            super().run(global_epoch)
        else:  # other processes may still have cases, and wait for this one's report
            self._summarise()

    def estimate_seconds(self) -> float:
        """Time the first batch, and scale it to all of them."""
        start = time.perf_counter()
        for batch in islice(self.data_loader, 1):
            self._iteration(self, batch)
        return (time.perf_counter() - start) * self.state.epoch_length

    @torch.no_grad()
    def _iteration(self, engine: Any, batchdata: Batch) -> dict[str, torch.Tensor]:
        image, label = (batchdata[key].to(self.state.device).float() for key in ("image", "label"))
        with self.mode(self.network):
            logits = self.inferer(image, self.network)
        pred = predicted(logits, label)
        loss = self.loss_function(logits, label).mean().expand(len(image))
        dice = DiceMetric(ignore_empty=False)(pred, label)
        counts = confusion_counts(pred, label)
        self._rows.append(tuple(torch.as_tensor(part).cpu() for part in (loss, dice, counts)))
        for index in range(min(len(image), _EXAMPLES - len(self.examples))):
            self.examples.append(_fullest_slice(image[index], label[index], pred[index]))
        return {"image": image, "label": label, "pred": pred}

    def _summarise(self) -> None:
        if not (rows := gathered(self._rows)):
            return
        loss, dice, counts = (torch.cat(column) for column in zip(*rows, strict=True))
        self.case_dice, self.case_counts = dice, counts
        figures = {"dice_mean": dice.mean(dim=0)} | pooled_figures(counts.sum(dim=0))
        self.state.metrics = {"loss": loss.mean().item()}
        for name, values in figures.items():
            self.state.metrics[name] = values.mean().item()
            if len(self.regions) > 1:
                names = (f"{name}_{region}" for region in self.regions)
                self.state.metrics.update(zip(names, values.tolist(), strict=True))


def _fullest_slice(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Reduce a volume's (image, label, pred) to the axial slice with the most tumour."""
    if tensors[0].ndim == 4:
        height = int(tensors[1].sum(dim=(0, 1, 2)).argmax())
        tensors = tuple(tensor[..., height] for tensor in tensors)
    return tuple(tensor.to("cpu", copy=True) for tensor in tensors)
