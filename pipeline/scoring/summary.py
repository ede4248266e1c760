"""Means, medians and bootstrap intervals over patients."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from glioseg.pipeline.scoring.scores import FIGURES

_RESAMPLES = 2000


def patient_draws(patients: int) -> np.ndarray:
    """Return (resample, patient): how often each is drawn. It is the same on every call."""
    chances = np.full(patients, 1 / patients)
    return np.random.default_rng(0).multinomial(patients, chances, _RESAMPLES)


def summarise(scores: pd.DataFrame, patients: Mapping[str, str]) -> pd.DataFrame:
    """Return a row for each region and figure, with a 95% interval of the mean.

    Patients are resampled, not cases: two visits of one patient are not two pieces of evidence.
    """
    rows = []
    for region, table in scores.groupby("region", sort=False):
        figures = table[list(FIGURES)]
        by_patient = figures.groupby(table["case"].map(patients))
        sums, counts = by_patient.sum().to_numpy(float), by_patient.size().to_numpy()
        draws = patient_draws(len(counts))
        low, high = np.percentile(draws @ sums / (draws @ counts)[:, None], [2.5, 97.5], axis=0)
        columns = {"mean": figures.mean(), "median": figures.median(), "low": low, "high": high}
        rows.append(
            pd.DataFrame({"region": region, "figure": FIGURES, "cases": len(table), **columns})
        )
    return pd.concat(rows, ignore_index=True)


def differences(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Return the second's scores minus the first's, for the cases and regions that both have."""
    one, other = (table.set_index(["case", "region"])[list(FIGURES)] for table in (first, second))
    shared = one.index.intersection(other.index, sort=False)
    return (other.loc[shared] - one.loc[shared]).reset_index()


def headline(summary: pd.DataFrame) -> list[list[str]]:
    """Return the main figures as rows of text, under a row of titles."""
    shown = ("dice", "hd95_mm", "lesion_dice", "lesion_hd95_mm")
    rows = [["Region", "Dice", "HD95 mm", "Lesion Dice", "Lesion HD95 mm"]]
    for region, table in summary.set_index("figure").groupby("region", sort=False):
        cells = [str(region)]
        for figure in shown:
            digits = 1 if figure.endswith("_mm") else 3
            mean, low, high = (
                f"{table.at[figure, key]:.{digits}f}" for key in ("mean", "low", "high")
            )
            cells.append(f"{mean} ({low} to {high})")
        rows.append(cells)
    return rows
