"""A study's figures, with intervals over patients."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import torch

from glioseg.pipeline.scoring.summary import patient_draws
from glioseg.pipeline.studies.trials import Trial
from glioseg.pipeline.training.metrics import METRICS, dice_of, pooled_metrics

WITH_INTERVALS = METRICS[:3]


def by_run(trials: Sequence[Trial]) -> pd.DataFrame:
    """Return a row for each run. Columns without `best_` are of the last epoch."""
    return pd.DataFrame(
        {"run": t.folder.name, "setting": t.variant.setting, "value": t.variant.value}
        | {"seed": t.seed, "seconds": t.history["seconds"].iloc[-1]}
        | _metrics([t])
        for t in trials
    )


def by_variant(trials: Sequence[Trial], pool: bool) -> pd.DataFrame:
    """Return a row for each variant, as the mean over its seeds; `pool` adds one for all folds."""
    groups = [(v.setting, v.value, list(ts)) for v, ts in groupby(trials, lambda t: t.variant)]
    groups += [("fold", "all", list(trials))] if pool else []
    table = pd.DataFrame(
        {"setting": setting, "value": value} | _metrics(group) for setting, value, group in groups
    )
    if not pool:
        for name, figure in (("accuracy", "accuracy"), ("dice", "dice_pooled")):
            table[f"rank_by_{name}"] = table[figure].rank(method="min", ascending=False).astype(int)
    return table


def _metrics(trials: Sequence[Trial]) -> dict[str, Any]:
    """Pool the patients of each seed's runs, and average the seeds."""
    seeds = [
        [t.validation for t in trials if t.seed == s] for s in sorted({t.seed for t in trials})
    ]
    row: dict[str, Any] = {"patients": len({p for t in trials for p in t.validation["patients"]})}
    for kind, prefix in (("last", ""), ("best", "best_")):
        if not all(kind in trial.validation for trial in trials):
            continue
        resampled = np.stack([_resampled(records, kind) for records in seeds])
        mean = dict(zip(METRICS, resampled.mean(axis=0), strict=True))
        figures = {k: np.mean([t.validation[kind][k] for t in trials]) for k in ("epoch", "loss")}
        figures |= {name: values[0] for name, values in mean.items()}
        for name in WITH_INTERVALS:
            low, high = np.percentile(mean[name][1:], [2.5, 97.5])
            figures |= {f"{name}_low": low, f"{name}_high": high}
            if len(seeds) > 1:
                figures[f"{name}_sd"] = resampled[:, METRICS.index(name), 0].std(ddof=1)
        row |= {prefix + name: value for name, value in figures.items()}
    return row


def _resampled(records: Sequence[Mapping[str, Any]], kind: str) -> np.ndarray:
    """Return (figure, draw): each of METRICS on the patients as they are, then on resamples."""
    patients = [patient for record in records for patient in record["patients"]]
    counts = torch.tensor([case for record in records for case in record[kind]["counts"]])
    names, owners = np.unique(patients, return_inverse=True)
    draws = np.vstack([np.ones(len(names)), patient_draws(len(names))])
    weights, dice = torch.from_numpy(draws[:, owners]), dice_of(counts)
    by_region = pooled_metrics(torch.tensordot(weights, counts.double(), dims=1))
    # A region that a case's mask does not give has no Dice, and no weight in that region's mean.
    by_region["dice_mean"] = weights @ dice.nan_to_num() / (weights @ dice.isfinite().double())
    return np.stack([by_region[name].nanmean(dim=1).numpy() for name in METRICS])
