"""Each bundle's preprocessing, defined once for its training and its inference config."""

from collections.abc import Sequence
from functools import partial

import torch
from monai.transforms import Compose, Resized, ScaleIntensityd

from glioseg.transforms.brain import CropBraind, IsotropicSpacingd, ZScoreBraind
from glioseg.transforms.core.sequences import SEQUENCES
from glioseg.transforms.load import LoadImageSequencesd
from glioseg.transforms.middle_slice import MiddleSliced
from glioseg.transforms.regions import LabelsToRegionsd
from glioseg.transforms.scanner import PrepareScans, refuse_skull

_BOTH = ("image", "label")


def middle_slice_preprocessing(
    sequences: Sequence[str] = ("flair",),
    size: int = 128,
    skull: str = "auto",
    overrule: Sequence[str] = (),
) -> Compose:
    """Give a (C, size, size) `image` from 0 to 1, and a whole-tumour `label` if there is one.

    Args:
        sequences: the channels, in order. A case needs them all.
        size: the side of the square that the slice is resized to.
        skull, overrule: as for `scanner.PrepareScans`, except that a skull is refused.
    """
    prepare = partial(refuse_skull, skull=skull, overrule=overrule)
    return Compose(
        [
            LoadImageSequencesd(sequences, prepare=prepare),
            MiddleSliced(_BOTH, allow_missing_keys=True),
            ScaleIntensityd("image", channel_wise=True),
            LabelsToRegionsd("label", ["WT"], allow_missing_keys=True),
            # Plain "nearest" would shift the mask by most of a pixel.
            Resized(
                _BOTH,
                (size, size),
                mode=("bilinear", "nearest-exact"),
                dtype=torch.float32,
                allow_missing_keys=True,
            ),
        ]
    )


def whole_volume_preprocessing(
    sequences: Sequence[str] = SEQUENCES,
    skull: str = "auto",
    align: str = "auto",
    allow_missing: bool = True,
    overrule: Sequence[str] = (),
) -> Compose:
    """Give the brain's box at 1 mm in RAS order: a z-scored `image`, and TC, WT, ET as `label`.

    Args:
        sequences: the channels of the (C, X, Y, Z) image, in order.
        skull, align, overrule: as for `scanner.PrepareScans`.
        allow_missing: fill an absent sequence's channel with zeros, where it would be an error.
    """
    return Compose(
        [
            LoadImageSequencesd(
                sequences,
                allow_missing=allow_missing,
                prepare=PrepareScans(skull, align, overrule),
                crop=True,
            ),
            CropBraind(_BOTH, allow_missing_keys=True),
            ZScoreBraind("image"),
            IsotropicSpacingd(_BOTH, allow_missing_keys=True),
            LabelsToRegionsd("label", allow_missing_keys=True),
        ]
    )
