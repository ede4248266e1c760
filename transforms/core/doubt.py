"""How unsure a prediction is, without a true mask."""

from collections.abc import Mapping, Sequence

import numpy as np

from glioseg.transforms.core.cleanup import Dropped
from glioseg.transforms.core.labels import NETWORK_REGIONS, REGION_DEPTHS

DOUBTFUL = {"WT": 0.15, "TC": 0.2, "ET": 0.2}  # docs/scoring.md gives the flag's record
_NAMES = {"WT": "whole tumour", "TC": "core", "ET": "enhancing tumour"}
_NEGLIGIBLE = 0.05
_EMPTY_MM3 = 15_000  # an empty region has a doubt of 0.5 where this much is expected in it


def region_doubt(probabilities: np.ndarray, dropped: Sequence[Dropped] = ()) -> dict[str, float]:
    """Return the Dice that each region is expected to lose, from 0 to 1.

    That is one minus the Dice that the mask would score if the probabilities were the truth. Where
    the planes disagree, their mean probability is far from 0 and 1, and doubt rises.

    Args:
        probabilities: (R, ...) after the clean-up, at 1 mm: of TC, WT and ET, or of WT alone.
        dropped: what the clean-up took out; it counts as possibly missed.
    """
    regions = NETWORK_REGIONS if len(probabilities) > 1 else ("WT",)
    doubt = {}
    for region, values in zip(regions, probabilities, strict=True):
        likely = values[values > _NEGLIGIBLE]
        inside = likely[likely > 0.5]
        lost_mm3 = sum(500 * each["volume_ml"] for each in dropped if each["region"] == region)
        expected = float(likely.sum()) + lost_mm3
        if inside.size:
            doubt[region] = 1 - 2 * float(inside.sum()) / (inside.size + expected)
        else:
            doubt[region] = expected / (expected + _EMPTY_MM3)
    return {region: doubt[region] for region in REGION_DEPTHS if region in doubt}


def case_doubt(doubt: Mapping[str, float]) -> float:
    """Return one number for a case: the mean of its regions' doubt."""
    return sum(doubt.values()) / len(doubt)


def doubtful_regions(doubt: Mapping[str, float]) -> list[str]:
    """Return the regions that are worth checking by eye."""
    return [region for region, value in doubt.items() if value >= DOUBTFUL[region]]


def doubt_warnings(doubt: Mapping[str, float]) -> list[str]:
    """Return a sentence that names the doubtful regions, if there are any."""
    *others, last = [_NAMES[region] for region in doubtful_regions(doubt)] or [""]
    names = f"{', '.join(others)} and {last}" if others else last
    return [f"Doubtful: check the {names} by eye."] if names else []
