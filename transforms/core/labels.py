"""Label schemes, and the three nested regions that BraTS scores.

Inside glioseg a mask is a map of depths: 0 outside the tumour, 1 in oedema, 2 in the core that
doesn't enhance, and 3 in enhancing tumour. A region is then every voxel at or past its depth.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glioseg.transforms.core.errors import InputError, suggestion
from glioseg.transforms.core.geometry import bounding_box

REGION_DEPTHS = {"WT": 1, "TC": 2, "ET": 3}
NETWORK_REGIONS = ("TC", "WT", "ET")  # the channel order of the MONAI zoo's BraTS bundle
UNKNOWN = 2  # in a region's channel, where the mask doesn't say whether a voxel belongs to it
# Of the tissues at one depth, a scheme's first is the one that glioseg's own masks are given.
TISSUE_DEPTHS = {
    **{"cavity": 0, "tumour": 1, "oedema": 1},
    **{"necrosis": 2, "non_enhancing": 2, "cyst": 2, "enhancing": 3},
}
_ROUNDING = 0.02

Values = int | tuple[int, ...] | None


class SchemeError(InputError):
    """A mask holds a value that its scheme lacks."""


@dataclass(frozen=True)
class LabelScheme:
    """The value or values of each tissue in a mask file. A binary scheme has `tumour` alone.

    Example:
        >>> str(LabelScheme(oedema=1, enhancing=(2, 3)))
        'oedema=1,enhancing=2+3'
    """

    necrosis: Values = None
    oedema: Values = None
    enhancing: Values = None
    cavity: Values = None
    tumour: Values = None
    non_enhancing: Values = None
    cyst: Values = None

    def __post_init__(self) -> None:
        values = [value for listed in self.legend.values() for value in _each(listed)]
        tissues = set(self.legend) - {"cavity"}
        sound = tissues and (tissues == {"tumour"} or "tumour" not in tissues)
        if not sound or len(set(values)) < len(values) or not all(0 < v < 256 for v in values):
            raise InputError(
                f"The labels {self.legend} are no scheme. Give distinct values from 1 to 255 to "
                "any of necrosis, oedema and enhancing, or to tumour alone."
            )

    @property
    def legend(self) -> dict[str, Any]:
        """Return each tissue's value, or its list of several."""
        given = {tissue: listed for tissue, listed in asdict(self).items() if listed is not None}
        return {key: list(v) if isinstance(v, tuple) else v for key, v in given.items()}

    @cached_property
    def values(self) -> dict[int, str]:
        """Return the tissue of each value."""
        return {value: tissue for tissue, listed in self.legend.items() for value in _each(listed)}

    @property
    def regions(self) -> tuple[str, ...]:
        """Return the regions that masks in this scheme tell apart."""
        return ("WT",) if self.tumour else tuple(REGION_DEPTHS)

    def __str__(self) -> str:
        """Return the text that `parse_scheme` reads back."""
        pairs = (f"{key}={'+'.join(map(str, _each(v)))}" for key, v in self.legend.items())
        return next((name for name, scheme in SCHEMES.items() if scheme == self), ",".join(pairs))

    def checked(self, labels: np.ndarray) -> np.ndarray:
        """Return (X, Y, Z) labels as uint8. A value outside the scheme is a SchemeError."""
        return self._mapped(labels, {value: value for value in self.values})

    def to_depths(self, labels: np.ndarray) -> np.ndarray:
        """Return uint8 depths for (X, Y, Z) labels. A value outside the scheme is a SchemeError."""
        return self._mapped(labels, {v: TISSUE_DEPTHS[key] for v, key in self.values.items()})

    def to_labels(self, depths: np.ndarray) -> np.ndarray:
        """Return uint8 labels for depths; a tissue that the scheme lacks joins the outer one."""
        by_depth = [0]
        for depth in REGION_DEPTHS.values():
            own = (value for value, key in self.values.items() if TISSUE_DEPTHS[key] == depth)
            by_depth.append(next(own, by_depth[-1]))
        return np.array(by_depth, np.uint8)[depths]

    def _mapped(self, labels: np.ndarray, targets: Mapping[int, int]) -> np.ndarray:
        result = np.zeros_like(labels, np.uint8)
        box = bounding_box(labels)
        if box is None:
            return result
        values = labels[box]
        if values.dtype.kind == "f":
            values = np.nan_to_num(values)
            values = np.where(np.abs(values - np.rint(values)) < _ROUNDING, np.rint(values), values)
        known = values == 0
        for value, target in targets.items():
            tissue = values == value
            known |= tissue
            result[box] += tissue * np.uint8(target)
        if not known.all():
            strays = ", ".join(f"{value:g}" for value in np.unique(values[~known])[:5])
            raise SchemeError(
                f"holds the value {strays}, outside the label scheme {self} {self.legend}. "
                "Declare its scheme with --labels, or repair the mask."
            )
        return result


def _each(listed: int | Iterable[int]) -> list[int]:
    return list(listed) if isinstance(listed, Iterable) else [listed]


SCHEMES = {
    "brats2015": LabelScheme(necrosis=1, oedema=2, non_enhancing=3, enhancing=4),
    "brats2020": LabelScheme(necrosis=1, oedema=2, enhancing=4),
    "brats2023": LabelScheme(necrosis=1, oedema=2, enhancing=3),
    "brats2024": LabelScheme(necrosis=1, oedema=2, enhancing=3, cavity=4),
    "brats-ped": LabelScheme(enhancing=1, non_enhancing=2, cyst=3, oedema=4),
    "decathlon": LabelScheme(necrosis=2, oedema=1, enhancing=3),
    "binary": LabelScheme(tumour=1),
}
DEFAULT_SCHEME = SCHEMES["brats2020"]
_ALIASES = {
    r"brats(201[789]|2021)?": "brats2020",
    r"brats201[346]": "brats2015",
    r"(brats)?(2024)?pa?ed(s|iatrics?)?(2024)?": "brats-ped",
}

# In order: "non-enhancing" must not be read as enhancing, nor "enhancing tumour" as tumour.
_TISSUE_NAMES = {
    "background": r"background|^bg$|^empty$",
    "cavity": r"cavity|resection|^rc$",
    "oedema": r"edema|^ed$|snfh|flair",
    "necrosis": r"necro|^ncr",
    "non_enhancing": r"non.?enhanc|^netc?$",
    "cyst": r"cyst|^cc$",
    "enhancing": r"enhanc|^et$",
    "core": r"core|^tc$",
    "tumour": r"tumou?r|whole|lesion|glioma|foreground|^wt$",
}


def tissue_named(name: str) -> str | None:
    """Return the key of TISSUE_DEPTHS, or `core` or `background`, that a label's name means."""
    name = name.strip().lower()
    return next((key for key, words in _TISSUE_NAMES.items() if re.search(words, name)), None)


def parse_scheme(text: str) -> LabelScheme:
    """Read a scheme's name, or its values as in `necrosis=1+3,oedema=2,enhancing=4`."""
    if "=" in text:
        parts = re.split(r"[,;](?=[^,;]*=)", text)  # in necrosis=1,3 the comma parts nothing
        return _scheme_of_pairs(part.partition("=")[::2] for part in parts)
    name = re.sub(r"[\s_-]", "", text.lower())
    name = next((own for alias, own in _ALIASES.items() if re.fullmatch(alias, name)), name)
    if name not in SCHEMES:
        raise InputError(f"There is no label scheme {text!r}. {suggestion(name, SCHEMES)}")
    return SCHEMES[name]


def scheme_from_legend(legend: Mapping[str, Any]) -> LabelScheme:
    """Read a dataset.json's `labels`: value to name, name to value, or region to values."""
    return _scheme_of_pairs(legend.items())


def _scheme_of_pairs(pairs: Iterable[tuple[str, Any]]) -> LabelScheme:
    values: dict[str, set[int]] = defaultdict(set)
    for pair in pairs:
        name, listed = map(str, pair[::-1] if pair[0].strip().isdecimal() else pair)
        tissue = tissue_named(name)
        if tissue is None or not re.fullmatch(r"[\s\[(]*\d+([\s,+|/]+\d+)*[\s\]),;]*", listed):
            raise InputError(f"The label {name!r} is unclear. Declare the scheme with --labels.")
        values[tissue] |= set(map(int, re.findall(r"\d+", listed)))
    values.pop("background", None)
    if not {"necrosis", "cyst"} & set(values) and "non_enhancing" in values:
        values["necrosis"] = values.pop("non_enhancing")  # one label for all of the dark core
    # Regions hold each other, so each one's own tissue is what the inner ones leave of it.
    if {"core", "enhancing"} <= set(values):
        values["necrosis"] |= values.pop("core") - values["enhancing"]
    inner = set().union(*(v for key, v in values.items() if key not in ("tumour", "cavity")))
    if inner and inner <= values.get("tumour", set()):
        values["oedema"] |= values.pop("tumour") - inner
    if "core" in values:
        raise InputError("A core is unclear without the enhancing tumour. Declare --labels.")
    ordered = {tissue: tuple(sorted(group)) for tissue, group in values.items() if group}
    return LabelScheme(**{key: group if group[1:] else group[0] for key, group in ordered.items()})
