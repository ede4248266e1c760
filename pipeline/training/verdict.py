"""Whether fine-tuning helped: each held-out patient's Dice after it, against before."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy import stats

_LEAST_PATIENTS = 3  # with fewer, an interval says nothing


def paired_change(
    before: Mapping[str, float], after: Mapping[str, float], is_chosen: bool = False
) -> dict[str, Any]:
    """Compare two models on the patients that both were scored on.

    Args:
        before, after: each patient's mean Dice.
        is_chosen: whether the second model was picked for its score on these patients.

    Returns:
        The `patients` with their pairs of `dice`, the means `before` and `after`, the mean
        `change` with its 95% interval from `low` to `high` (Student's t), and a `verdict`:
        helped, harmed or unclear.
    """
    patients = sorted(before.keys() & after.keys())
    result: dict[str, Any] = {"patients": patients, "verdict": "unclear", "is_chosen": is_chosen}
    result["dice"] = {name: [before[name], after[name]] for name in patients}
    if not patients:
        return result
    pairs = np.array([(before[name], after[name]) for name in patients])
    changes = pairs[:, 1] - pairs[:, 0]
    result |= dict(zip(("before", "after"), pairs.mean(axis=0).tolist(), strict=True))
    result |= {"change": float(changes.mean()), "improved": int((changes > 0).sum())}
    if len(patients) >= _LEAST_PATIENTS:
        reach = stats.t.ppf(0.975, len(patients) - 1) * stats.sem(changes)
        low, high = float(changes.mean() - reach), float(changes.mean() + reach)
        verdict = "helped" if low > 0 else "harmed" if high < 0 else "unclear"
        result |= {"low": low, "high": high, "verdict": verdict}
    return result


def in_words(change: Mapping[str, Any]) -> str:
    """Return `paired_change`'s result as sentences."""
    if not (count := len(change["patients"])):
        return "Whether fine-tuning helped is unknown: no patient is new to both models."
    opening = {
        "helped": "Fine-tuning helped.",
        "harmed": "Fine-tuning made the model worse.",
        "unclear": "It is unclear whether fine-tuning helped.",
    }[change["verdict"]]
    interval = f"; {_LEAST_PATIENTS} patients are needed for an interval"
    if "low" in change:
        interval = f", 95% interval {change['low']:+.3f} to {change['high']:+.3f}"
    caveat = " The kept epoch was chosen on these patients, which flatters it."
    return (
        f"{opening} On {count} patient{'s' * (count > 1)} that neither model trained on, going by "
        f"their ids, mean Dice went from {change['before']:.3f} to {change['after']:.3f} (paired "
        f"change {change['change']:+.3f}{interval}), and {change['improved']} improved."
    ) + (caveat if change["is_chosen"] else "")


def by_patient(patients: Sequence[str], dice: torch.Tensor) -> dict[str, float]:
    """Average (case, region) Dice, with NaN for regions not scored, over each patient's cases."""
    means = dice.nanmean(dim=1).numpy()
    return {name: float(means[np.array(patients) == name].mean()) for name in set(patients)}
