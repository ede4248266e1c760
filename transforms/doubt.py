"""How unsure a prediction is, without a true mask."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform

from glioseg.transforms.tensors import plain

_NEGLIGIBLE = 0.05


class MeasureDoubtd(Transform):
    """Add `doubt`, from 0 to 1, for the (R, ...) probabilities in `pred`.

    It is one minus the Dice that the mask would score if the probabilities were the truth,
    averaged over the regions that it has. Where planes disagree, their mean probability is far
    from 0 and 1, and doubt rises. An empty mask's doubt is the highest probability in it.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        probabilities = plain(data["pred"]).numpy(force=True)
        expected_dice = []
        for region in probabilities:
            likely = region[region > _NEGLIGIBLE]
            if (inside := likely[likely > 0.5]).size:
                expected_dice.append(2 * inside.sum() / (inside.size + likely.sum()))
        doubt = 1 - np.mean(expected_dice) if expected_dice else probabilities.max()
        return {**data, "doubt": float(doubt)}
