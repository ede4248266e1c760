"""Checking a label scheme that was only assumed for the predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.scoring.pairing import paired
from glioseg.pipeline.scoring.predictions import Predictions
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import (
    DEFAULT_SCHEME,
    REGION_DEPTHS,
    SCHEMES,
    LabelScheme,
    SchemeError,
)
from glioseg.transforms.core.mask_files import read_mask

_POOR_DICE, _GOOD_DICE, _CLEAR_GAIN = 0.7, 0.75, 0.25
_CASES_TRIED = 3
_REMEDY = "Declare their scheme with --prediction-labels"


def check_assumed_scheme(
    predictions: Predictions, cases: Sequence[Case], scores: pd.DataFrame
) -> None:
    """Raise a SchemeError if the scores say that the predictions' values mean something else.

    Args:
        cases: those whose predictions were read in the truth's scheme, for want of their own.
        scores: their rows.
    """
    scheme = cases[0].require_scheme()
    totals = scores.groupby("region", sort=False)[["true_ml", "predicted_ml"]].sum()
    never = totals.index[(totals["true_ml"] > 0) & (totals["predicted_ml"] == 0)]
    if len(never) and totals["predicted_ml"].any():
        raise SchemeError(
            f"Read in the truth's label scheme, {scheme} {scheme.legend}, the masks in "
            f"{predictions.name} never hold {' or '.join(never)}. {_REMEDY}, as in "
            "oedema=1,enhancing=2 or binary; name the truth's if it is theirs too."
        )
    if scheme.tumour or scores.groupby("region")["dice"].mean().min() >= _POOR_DICE:
        return
    tried = cases[:_CASES_TRIED]
    own = scores[scores["case"].isin([case.id for case in tried])].groupby("region")["dice"].mean()
    for other in dict.fromkeys([DEFAULT_SCHEME, *SCHEMES.values()]):
        if other.tumour or other == scheme:
            continue
        dice = _dice(predictions, tried, other)
        if dice.min() >= _GOOD_DICE and (dice - own).max() > _CLEAR_GAIN:
            raise SchemeError(
                f"The masks in {predictions.name} match the truth far better as {other} "
                f"{other.legend} than in the truth's label scheme, {scheme}. {_REMEDY}."
            )


def _dice(predictions: Predictions, cases: Sequence[Case], scheme: LabelScheme) -> pd.Series:
    """Return the mean Dice by region with the predictions read in a scheme; 0 if they can't be."""
    rows = []
    for case in cases:
        try:
            pred, file = predictions.read(case, scheme)
            pair = paired(case, pred, file, read_mask(str(case.label), case.require_scheme()), True)
        except InputError:
            return pd.Series(0.0, list(REGION_DEPTHS))
        masks = {key: [v.voxels >= depth for v in pair] for key, depth in REGION_DEPTHS.items()}
        rows.append({region: _overlap(*both) for region, both in masks.items()})
    return pd.DataFrame(rows).mean()


def _overlap(one: np.ndarray, other: np.ndarray) -> float:
    total = np.count_nonzero(one) + np.count_nonzero(other)
    return float(2 * np.count_nonzero(one & other) / total) if total else 1.0
