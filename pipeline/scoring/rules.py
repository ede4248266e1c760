"""What each BraTS challenge counts as one lesion, and as too small to count."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from glioseg.transforms.core.errors import InputError, suggestion


@dataclass(frozen=True)
class LesionRules:
    """One challenge's two parameters.

    Attributes:
        dilations: true voxels are one lesion where they connect after so many dilations.
        ignored_mm3: true lesions up to this volume are left out.
        ignored_et_mm3: the same, in the enhancing tumour.
    """

    challenge: str
    dilations: int
    ignored_mm3: float
    ignored_et_mm3: float

    def ignored_in(self, region: str) -> float:
        """Return the volume in mm³ up to which a region's true lesions are left out."""
        return self.ignored_et_mm3 if region == "ET" else self.ignored_mm3

    def __str__(self) -> str:
        in_et = f" ({self.ignored_et_mm3} in ET)" * (self.ignored_et_mm3 != self.ignored_mm3)
        return (
            f"{self.challenge} (dilations: {self.dilations}; true lesions up to "
            f"{self.ignored_mm3} cubic mm{in_et} are left out)"
        )


RULES = {
    "glioma2023": LesionRules("the BraTS 2023 glioma challenge", 3, 50, 50),
    "glioma2024": LesionRules("the BraTS 2024 glioma challenge", 3, 20, 10),
    "metastases": LesionRules("the BraTS 2024 metastases challenge", 1, 2, 2),
    "meningioma": LesionRules("the BraTS 2024 meningioma challenge", 1, 50, 50),
    "paediatric": LesionRules("the BraTS 2024 paediatric challenge", 5, 10, 10),
}
DEFAULT_RULES = RULES["glioma2023"]
_OWN_IDS = {
    "glioma2024": r"brats-gli-\d+-[1-9]\d\d",
    "metastases": r"brats-met-",
    "meningioma": r"brats-men-",
    "paediatric": r"brats-ped-",
}


def parse_rules(name: str | None) -> LesionRules:
    """Return the rules with this key in RULES; those of the 2023 glioma challenge by default."""
    if name and name.lower() not in RULES:
        raise InputError(f"There are no lesion-wise rules {name!r}. {suggestion(name, RULES)}")
    return RULES[name.lower()] if name else DEFAULT_RULES


def rules_note(rules: LesionRules, case_ids: Iterable[str]) -> str:
    """Say which rules were applied, and name those of the challenge that the cases come from."""
    own = {
        key for id_ in case_ids for key, start in _OWN_IDS.items() if re.match(start, id_.lower())
    }
    others = [f"--lesion-rules {key}" for key in sorted(own) if RULES[key] != rules]
    hint = f" For these cases' own challenge, add {' or '.join(others)}." if others else ""
    return f"Lesion-wise scores follow {rules}.{hint}"
