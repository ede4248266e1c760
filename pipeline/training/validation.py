"""Validation on the network's own grid, as a metric for any of MONAI's evaluators."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from ignite.engine import Events
from monai.data import decollate_batch
from monai.engines.utils import IterationEvents, default_metric_cmp_fn

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.compute import gathered, rank
from glioseg.pipeline.training.metrics import METRICS, case_counts, dice_of, pooled_metrics
from glioseg.pipeline.training.objectives import KnownVoxelsLoss
from glioseg.transforms.classes import region_logits
from glioseg.transforms.core.errors import InputError, suggestion
from glioseg.transforms.core.labels import NETWORK_REGIONS
from glioseg.transforms.tensors import plain

_EXAMPLES = 8


class CaseScore(NamedTuple):
    """One validation case. `counts` is (R, 4), as `case_counts` gives it."""

    position: int | None  # in the dataset; only our own loaders tell
    case: str | None
    dataset: str
    loss: float
    counts: torch.Tensor


class ValidationMetrics:
    """Scores each case after the evaluator's postprocessing, and sums them up in `state.metrics`.

    `dice_mean` is a mean over cases, in which an empty truth scores 1 if the prediction is empty
    too and 0 if not. The others pool all voxels, and are 0 where they are undefined. With several
    regions, each metric is their mean, and `<metric>_<region>` gives each. With several data sets,
    `dice_mean/<name>` gives each. A region that a case's mask does not give is left out.

    Attach it under the name of any of these metrics, and it reports them all. It also leaves
    `state.case_scores`, and in `state.examples` some (image, truth, prediction) slices.

    Args:
        loss_function: is given the logits and the label, both (B, R, ...).
        regions: the label's channels.

    Example:
        >>> from monai.engines import SupervisedEvaluator
        >>> batch = {"image": torch.tensor([[[[9.0, -9.0]]]]), "label": torch.ones(1, 1, 1, 2)}
        >>> metrics = {"dice_mean": ValidationMetrics(torch.nn.BCEWithLogitsLoss(), ["WT"])}
        >>> evaluator = SupervisedEvaluator(
        ...     "cpu", [batch], torch.nn.Identity(), key_val_metric=metrics
        ... )
        >>> evaluator.run()
        >>> evaluator.state.metrics["sensitivity"]
        0.5
    """

    def __init__(
        self, loss_function: Callable[..., torch.Tensor], regions: Sequence[str] = NETWORK_REGIONS
    ) -> None:
        self.loss_function, self.regions = KnownVoxelsLoss(loss_function), regions
        self._names: set[str] = set()
        self._scores: list[CaseScore] = []
        self._loss = math.nan

    def attach(self, engine: Any, name: str) -> None:
        """Score an evaluator's cases; a `name` that is none of the metrics is refused."""
        known = ["loss", *METRICS, *(f"{m}_{r}" for m in METRICS for r in self._named_regions)]
        if name.partition("/")[0] not in known:
            raise InputError(f"validate::key_metric can't be {name!r}. {suggestion(name, known)}")
        self._names.add(name)
        is_key = name == engine.state.key_metric_name
        if is_key and name == "loss" and engine.metric_cmp_fn is default_metric_cmp_fn:
            engine.metric_cmp_fn = operator.lt
        if not engine.has_event_handler(self._start):
            engine.add_event_handler(Events.EPOCH_STARTED, self._start)
            engine.add_event_handler(IterationEvents.FORWARD_COMPLETED, self._measure_loss)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._score_batch)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    @property
    def _named_regions(self) -> Sequence[str]:
        return self.regions if len(self.regions) > 1 else ()

    def _start(self, engine: Any) -> None:
        self._scores, engine.state.examples = [], []

    @torch.no_grad()
    def _measure_loss(self, engine: Any) -> None:
        logits, label = (plain(engine.state.output[key]).float() for key in ("pred", "label"))
        self._loss = self.loss_function(logits, label).mean().item()

    def _score_batch(self, engine: Any) -> None:
        batch, output = (
            part if isinstance(part, list) else decollate_batch(part)
            for part in (engine.state.batch, engine.state.output)
        )
        for item, result in zip(batch, output, strict=True):
            label = plain(result["label"])
            pred = _as_mask(plain(result["pred"]).to(label.device), label)
            identity = item.get("position"), item.get("case"), item.get("dataset", "")
            self._scores.append(CaseScore(*identity, self._loss, case_counts(pred, label).cpu()))
            if len(engine.state.examples) < _EXAMPLES:
                engine.state.examples.append(_fullest_slice(plain(result["image"]), label, pred))

    def _finish(self, engine: Any) -> None:
        # A process with no share of its own scores another's case again, so as not to sit idle.
        keyed = [(_identity(score, number), score) for number, score in enumerate(self._scores)]
        scores = sorted(dict(gathered(keyed)).values(), key=lambda score: score.position or 0)
        metrics = self._summary(scores)
        if missing := self._names - set(metrics):
            raise InputError(f"No validation case gives {missing.pop()}. Set validate::key_metric.")
        if engine.state.key_metric_name not in self._names:  # another's metric may share a name
            metrics.pop(engine.state.key_metric_name, None)
        engine.state.case_scores = scores
        engine.state.metrics.update(metrics)

    def _summary(self, scores: Sequence[CaseScore]) -> dict[str, float]:
        counts = torch.stack([score.counts for score in scores])
        dice = dice_of(counts)
        metrics = {"loss": sum(score.loss for score in scores) / len(scores)}
        metrics |= self._named({"dice_mean": dice.nanmean(0)} | pooled_metrics(counts.sum(0)))
        datasets = sorted({score.dataset for score in scores})
        for dataset in datasets if len(datasets) > 1 else ():
            own = dice[[score.dataset == dataset for score in scores]].nanmean(0)
            metrics |= {f"{k}/{dataset}": v for k, v in self._named({"dice_mean": own}).items()}
        return metrics

    def _named(self, by_region: Mapping[str, torch.Tensor]) -> dict[str, float]:
        metrics = {}
        for name, values in by_region.items():
            metrics[name] = values.nanmean().item()
            names = (f"{name}_{region}" for region in self._named_regions)
            metrics.update(zip(names, values.tolist(), strict=False))
        return {name: value for name, value in metrics.items() if not math.isnan(value)}


def in_order_of(cases: Sequence[Case], scores: Sequence[CaseScore]) -> list[CaseScore]:
    """Return an evaluator's `case_scores` in the order of its dataset's cases."""
    by_id = {score.case: score for score in scores}
    if all(case.id in by_id for case in cases):
        return [by_id[case.id] for case in cases]
    if len(scores) != len(cases):
        raise InputError("validate::dataloader must give each case once, to score them by patient.")
    return list(scores)


def _identity(score: CaseScore, number: int) -> Any:
    return score.position if score.position is not None else score.case or (rank(), number)


def _as_mask(pred: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    """Return (R, ...) booleans from a mask, probabilities or logits, of regions or of classes."""
    if pred.shape[1:] != label.shape[1:] or len(pred) - len(label) not in (0, 1):
        raise InputError(
            f"The prediction has the shape {tuple(pred.shape)} and the label {tuple(label.shape)}. "
            "validate::inferer and validate::postprocessing must give a channel for each region."
        )
    pred = pred.float()
    if pred.min() >= 0 and pred.max() <= 1:
        pred = pred - 0.5 if len(pred) == len(label) else pred.clamp(min=1e-9).log()
    return region_logits(pred[None], len(label))[0] > 0


def _fullest_slice(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Reduce a volume's (image, label, pred) to the axial slice with the most tumour."""
    if tensors[0].ndim == 4:
        height = int((tensors[1] == 1).sum(dim=(0, 1, 2)).argmax())
        tensors = tuple(tensor[..., height] for tensor in tensors)
    image, label, pred = (tensor.to("cpu", torch.float32, copy=True) for tensor in tensors)
    return image, (label == 1).float(), pred
