"""The plot of a patient's volumes from visit to visit, which the page draws as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glioseg.transforms.core.labels import REGION_DEPTHS

_AXIS_LETTERS = 44  # as many as fit under the plot


class Visit(NamedTuple):
    """A case, its name on the plot's axis, and its volumes by region."""

    case: str
    name: str
    volumes_ml: Mapping[str, float]


@dataclass(frozen=True)
class VisitPlot:
    """One patient's visits, in their order. They are spaced evenly, whatever their dates."""

    patient: str
    visits: Sequence[Visit]

    @property
    def regions(self) -> list[str]:
        """Return the regions that every visit has a volume for."""
        return [r for r in REGION_DEPTHS if all(r in visit.volumes_ml for visit in self.visits)]

    @property
    def ticks_ml(self) -> list[float]:
        """Return up to six round volumes, from zero to the largest or just past it."""
        largest = max(1.0, *(ml for visit in self.visits for ml in visit.volumes_ml.values()))
        power = 10 ** math.floor(math.log10(largest / 5))
        step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= largest)
        return [step * number for number in range(math.ceil(largest / step) + 1)]

    @property
    def labels(self) -> list[str]:
        """Return the text under each visit: its name where all fit, else as many numbers as do."""
        count = len(self.visits)
        if count * (max(len(visit.name) for visit in self.visits) + 1) <= _AXIS_LETTERS:
            return [visit.name for visit in self.visits]
        step = math.ceil(3 * count / _AXIS_LETTERS)
        return ["" if number % step else str(number + 1) for number in range(count)]
