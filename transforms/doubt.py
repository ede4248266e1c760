"""How unsure a prediction is, without a true mask."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform

from glioseg.transforms.core.geometry import last_axes
from glioseg.transforms.tensors import box_above, plain

_NEGLIGIBLE = 0.05


class MeasureDoubtd(Transform):
    """Add `doubt`, from 0 to 1, for the (R, X, Y, Z) probabilities in `pred`.

    It is one minus the Dice that the mask would score if the probabilities were the truth,
    averaged over the regions that it has. Where planes disagree, their mean probability is far
    from 0 and 1, and doubt rises. An empty mask's doubt is the highest probability in it.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        probabilities = plain(data["pred"])
        highest, expected_dice = probabilities.amax(dim=0), []
        box = box_above(highest, _NEGLIGIBLE) or (slice(0, 0),) * 3
        for region in probabilities[last_axes(box)].numpy(force=True):
            likely = region[region > _NEGLIGIBLE]
            if (inside := likely[likely > 0.5]).size:
                expected_dice.append(2 * inside.sum() / (inside.size + likely.sum()))
        doubt = 1 - np.mean(expected_dice) if expected_dice else highest.max()
        return {**data, "doubt": float(doubt)}
