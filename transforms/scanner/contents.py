"""Checking that each scan holds the sequence that its name claims."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.sequences import TITLES
from glioseg.transforms.scanner.classifier import Look
from glioseg.transforms.scanner.outline import Outline

_UNLIKELY = 0.1  # the probability below which the voxels contradict a name
CLEAR_CONTRAST = 1.0  # log-odds by which one of a patient's two T1 scans is clearly the T1ce
# The log-odds of contrast beyond which one scan contradicts its name.
MIN_FOR_T1CE, MAX_FOR_T1 = -1.5, 2.5
_SAME_SCAN = 0.9995  # correlation
_OVERRULE = "If the names are right, set --overrule sequence."


def content_warnings(looks: Mapping[str, Look], outlines: Mapping[str, Outline]) -> list[str]:
    """Return a warning for each scan that does not look like its sequence.

    Raises:
        InputError: where no doubt remains: for a mask, one scan given twice, or two swapped.
    """
    for name, look in looks.items():
        if look.is_mask:
            raise InputError(
                f"its {TITLES[name]} looks like a mask, not a scan. Leave it out. {_OVERRULE}"
            )
    objects = [TITLES[name] for name, look in looks.items() if look.subject == "object"]
    looks = {name: look for name, look in looks.items() if look.subject != "object"}
    for one, other in combinations(looks, 2):
        pair = f"its {TITLES[one]} looks like {looks[one]}, and its {TITLES[other]}"
        if _same_scan(outlines[one], outlines[other]):
            raise InputError(f"{pair} is the same scan, rescaled. Leave one out. {_OVERRULE}")
        if _swapped(one, other, looks):
            raise InputError(f"{pair} like {looks[other]}. Swap them. {_OVERRULE}")
    unlike = [name for name, look in looks.items() if look.family(name) < _UNLIKELY]
    warnings = [f"{title} does not look like a human brain. Check the file." for title in objects]
    warnings += [
        f"The {TITLES[name]} scan looks like {looks[name]}. Check which file it is."
        for name in unlike
    ]
    return warnings + _contrast_warnings({n: look for n, look in looks.items() if n not in unlike})


def _contrast_warnings(looks: Mapping[str, Look]) -> list[str]:
    harm = "so the enhancing tumour may be wrong"
    if {"t1", "t1ce"} <= looks.keys() and _contrast_gain(looks) < 0:
        return [f"The T1 scan looks more like a T1ce scan than the T1ce scan does, {harm}."]
    if "t1ce" in looks and looks["t1ce"].contrast < MIN_FOR_T1CE:
        return [f"The T1ce scan looks like a T1 scan without contrast, {harm}."]
    # Beside a T1ce that shows clearly more contrast, a T1 with bright vessels is no surprise.
    outdone = "t1ce" in looks and "t1" in looks and _contrast_gain(looks) > CLEAR_CONTRAST
    if "t1" in looks and looks["t1"].contrast > MAX_FOR_T1 and not outdone:
        return [f"The T1 scan looks like a T1ce scan, with contrast, {harm}."]
    return []


def _contrast_gain(looks: Mapping[str, Look]) -> float:
    return looks["t1ce"].contrast - looks["t1"].contrast


def _swapped(one: str, other: str, looks: Mapping[str, Look]) -> bool:
    if (looks[one].kind, looks[other].kind) != (other, one):
        return False
    return {one, other} != {"t1", "t1ce"} or _contrast_gain(looks) < -3 * CLEAR_CONTRAST


def _same_scan(one: Outline, other: Outline) -> bool:
    if one.sample.shape != other.sample.shape:
        return False
    values = np.stack([each.sample[one.tissue.voxels][::4] for each in (one, other)])
    return bool(values.size and values.std(axis=1).all() and np.corrcoef(values)[0, 1] > _SAME_SCAN)
