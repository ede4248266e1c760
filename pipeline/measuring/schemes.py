"""What the values of masks mean, where neither their maker nor the user has said."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import bounding_box
from glioseg.transforms.core.labels import DEFAULT_SCHEME, LabelScheme, parse_scheme
from glioseg.transforms.core.nifti import read_volume


def assumed_scheme(masks: Iterable[Path], expected: LabelScheme | None) -> LabelScheme:
    """Return the one scheme that the masks' values leave no real doubt of.

    That is the data set's own where the values fit it, or 1/2/4. Masks with a single other value
    tell no tissues apart, and give the whole tumour alone. Reading stops once a mask settles it.

    Args:
        expected: the scheme of the data set that they belong to, if it has one.

    Raises:
        InputError: the values could mean several things, as 1, 2 and 3 do.
    """
    candidates = [scheme for scheme in (expected, DEFAULT_SCHEME) if scheme]
    values: set[int] = set()
    for path in masks:
        with suppress(InputError):  # it is reported when it is measured
            values |= _values(path)
        for scheme in candidates:
            if values <= set(scheme.values) and "enhancing" in map(scheme.values.get, values):
                return scheme
    if expected and values <= set(expected.values) and values != {1}:
        return expected
    if len(values) > 1:
        raise InputError(
            f"The masks hold the values {', '.join(map(str, sorted(values)[:8]))}, and nothing "
            "says which tissue each one is. Declare their scheme with --labels."
        )
    return parse_scheme(f"tumour={values.pop()}") if values else DEFAULT_SCHEME


def _values(path: Path) -> set[int]:
    voxels = np.nan_to_num(read_volume(path)[0].voxels[0])
    box = bounding_box(voxels) or (slice(0, 1),) * 3
    return {round(value) for value in np.unique(voxels[box]).tolist()} - {0}
