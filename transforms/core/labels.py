"""Label schemes, and the three nested regions that BraTS scores.

Inside glioseg a mask is a map of depths: 0 outside the tumour, 1 in oedema, 2 in necrosis and 3
in enhancing tumour. A region is then every voxel at or past its depth.
"""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from glioseg.transforms.core.errors import InputError, suggestion
from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.core.nifti import Source, read_volume, source_name

REGION_DEPTHS = {"WT": 1, "TC": 2, "ET": 3}
NETWORK_REGIONS = ("TC", "WT", "ET")  # the channel order of the MONAI zoo's BraTS bundle
UNKNOWN = 2  # in a region's channel, where the mask doesn't say whether a voxel belongs to it
_ROUNDING = 0.02


class SchemeError(InputError):
    """A mask holds a value that its scheme lacks."""


@dataclass(frozen=True)
class LabelScheme:
    """The value of each tissue in a mask file. A binary scheme has `tumour` alone."""

    necrosis: int | None = None
    oedema: int | None = None
    enhancing: int | None = None
    cavity: int | None = None
    tumour: int | None = None

    def __post_init__(self) -> None:
        values, tissues = list(self.legend.values()), set(self.legend) - {"cavity"}
        complete = tissues in ({"tumour"}, {"necrosis", "oedema", "enhancing"})
        if not complete or len(set(values)) < len(values) or not all(0 < v < 256 for v in values):
            raise InputError(
                f"The labels {self.legend} are no scheme. Give necrosis, oedema and enhancing "
                "distinct values from 1 to 255, or give tumour alone."
            )

    @property
    def legend(self) -> dict[str, int]:
        return {tissue: value for tissue, value in asdict(self).items() if value is not None}

    @property
    def regions(self) -> tuple[str, ...]:
        return ("WT",) if self.tumour else tuple(REGION_DEPTHS)

    @property
    def _values_by_depth(self) -> list[int | None]:
        tissues = [self.tumour] * 3 if self.tumour else [self.oedema, self.necrosis, self.enhancing]
        return [0, *tissues]

    def __str__(self) -> str:
        """Return the text that `parse_scheme` reads back."""
        spelled = ",".join(f"{tissue}={value}" for tissue, value in self.legend.items())
        return next((name for name, scheme in SCHEMES.items() if scheme == self), spelled)

    def to_depths(self, labels: np.ndarray) -> np.ndarray:
        """Return uint8 depths for (X, Y, Z) labels. A value outside the scheme is an error."""
        depths = np.zeros_like(labels, np.uint8)
        box = bounding_box(labels)
        if box is None:
            return depths
        values = labels[box]
        if values.dtype.kind == "f":
            values = np.nan_to_num(values)
            values = np.where(np.abs(values - np.rint(values)) < _ROUNDING, np.rint(values), values)
        known = values == 0
        for value in self.legend.values():
            tissue = values == value
            known |= tissue
            if value != self.cavity:
                depths[box] += tissue * np.uint8(self._values_by_depth.index(value))
        if not known.all():
            strays = ", ".join(f"{value:g}" for value in np.unique(values[~known])[:5])
            raise SchemeError(
                f"holds the value {strays}, outside the label scheme {self} {self.legend}. "
                "Declare its scheme with --labels, or repair the mask."
            )
        return depths

    def to_labels(self, depths: np.ndarray) -> np.ndarray:
        return np.array(self._values_by_depth, np.uint8)[depths]


SCHEMES = {
    "brats2020": LabelScheme(necrosis=1, oedema=2, enhancing=4),
    "brats2023": LabelScheme(necrosis=1, oedema=2, enhancing=3),
    "brats2024": LabelScheme(necrosis=1, oedema=2, enhancing=3, cavity=4),
    "decathlon": LabelScheme(necrosis=2, oedema=1, enhancing=3),
    "binary": LabelScheme(tumour=1),
}
DEFAULT_SCHEME = SCHEMES["brats2020"]
_ALIASES = {f"brats{year}": "brats2020" for year in ("", 2017, 2018, 2019, 2021)}

# In order: "non-enhancing" must not be read as enhancing, nor "enhancing tumour" as tumour.
_TISSUE_NAMES = {
    "background": r"background|^bg$|^empty$",
    "cavity": r"cavity|resection|^rc$",
    "oedema": r"edema|^ed$|snfh|flair",
    "necrosis": r"necro|non.?enhanc|^ncr|^netc?$",
    "enhancing": r"enhanc|^et$",
    "core": r"core|^tc$",
    "tumour": r"tumou?r|whole|lesion|glioma|foreground|^wt$",
}


def parse_scheme(text: str) -> LabelScheme:
    """Read a scheme's name, or its values as in `necrosis=1,oedema=2,enhancing=4`."""
    if "=" in text:
        return scheme_from_legend(dict(pair.partition("=")[::2] for pair in text.split(",")))
    name = re.sub(r"[\s_-]", "", text.lower())
    if (name := _ALIASES.get(name, name)) not in SCHEMES:
        raise InputError(f"There is no label scheme {text!r}. {suggestion(name, SCHEMES)}")
    return SCHEMES[name]


def scheme_from_legend(legend: Mapping[str, Any]) -> LabelScheme:
    """Read a dataset.json's `labels`: value to name, name to value, or region to values."""
    values: dict[str, set[int]] = {}
    for pair in legend.items():
        name, value = pair[::-1] if pair[0].strip().isdigit() else pair
        name, listed = str(name).strip().lower(), value if isinstance(value, list) else [value]
        tissue = next((key for key, words in _TISSUE_NAMES.items() if re.search(words, name)), None)
        if tissue is None or tissue in values or not all(str(v).strip().isdigit() for v in listed):
            raise InputError(f"The label {name!r} is unclear. Declare the scheme with --labels.")
        values[tissue] = {int(item) for item in listed}
    values.pop("background", None)
    if {"tumour", "core", "enhancing"} <= set(values):
        core = values.pop("core")
        values |= {"oedema": values.pop("tumour") - core, "necrosis": core - values["enhancing"]}
    if "core" in values or any(len(group) != 1 for group in values.values()):
        raise InputError(f"The labels {dict(legend)} are unclear. Declare them with --labels.")
    return LabelScheme(**{tissue: min(group) for tissue, group in values.items()})


def read_mask(source: Source, scheme: LabelScheme) -> Volume:
    """Read a mask file as (X, Y, Z) depths."""
    volume, header = read_volume(source)
    try:
        if header.volumes > 1:
            raise InputError(f"holds {header.volumes} volumes; a mask is one map of labels.")
        return Volume(scheme.to_depths(volume.voxels[0]), volume.affine)
    except InputError as error:
        raise type(error)(f"{source_name(source)} {error}") from None
