"""One set of predictions: each case's mask, and what its values mean."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.files import read_json
from glioseg.pipeline.measuring.masks import FoundMask, FoundMasks
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import LabelScheme, SchemeError, parse_scheme
from glioseg.transforms.core.mask_files import read_mask

ASSUMED = "assumed, as the truth's"


class Predictions:
    """Any tool's folder of masks, or one mask, matched to the true cases.

    Args:
        name: what notes and reports call the set.
        labels: its label scheme, unless glioseg recorded one with the masks.
    """

    def __init__(
        self, root: Path, name: str, cases: Sequence[Case], labels: str | None = None
    ) -> None:
        self.root, self.name = root, name
        self._given = parse_scheme(labels) if labels else None
        self._found = FoundMasks(root, [case.id for case in cases])
        self._masks: dict[str, FoundMask] = {}
        self.unmatched = self._found.unmatched
        if not any(case.id in self._found for case in cases):
            raise InputError(
                f"No mask in {root} is named for a true case, as {cases[0].id}.nii.gz is."
            )

    @cached_property
    def run(self) -> dict[str, Any]:
        """Return the run.json that `glioseg segment` left with the masks, or nothing."""
        path = (self.root.parent if self.root.is_file() else self.root) / "run.json"
        content = read_json(path) if path.is_file() else None
        is_ours = isinstance(content, dict) and content.get("kind") == "segmentation"
        return content if is_ours and content else {}

    @property
    def covers_slice(self) -> bool:
        """Tell whether the masks come from a model that segments the middle slice alone."""
        return self.run.get("model", {}).get("covers") == "slice"

    @property
    def edited(self) -> list[str]:
        """Return the cases, of those read so far, whose masks a person has corrected."""
        return sorted(case for case, mask in self._masks.items() if mask.record and mask.edited)

    def scheme(self, case: Case) -> tuple[LabelScheme, str]:
        """Return the scheme of a case's prediction, and where that knowledge comes from."""
        recorded = self.run.get("cases", {})
        name = recorded.get(case.id) or next(iter(recorded.values()), None)
        mask = self._masks.get(case.id)
        if scheme := (mask and mask.scheme) or (name and parse_scheme(name)):
            return scheme, "as recorded with them"
        return (self._given, "as declared") if self._given else (case.require_scheme(), ASSUMED)

    def read(self, case: Case, scheme: LabelScheme | None = None) -> tuple[Volume, FoundMask]:
        """Return a case's predicted depths, read in their own scheme or this one, and its file."""
        if not (mask := self._masks.get(case.id) or self._found.get(case.id)):
            raise InputError(f"{self.root} has no prediction for it.")
        self._masks[case.id] = mask
        failed = any(failure["case"] == case.id for failure in self.run.get("failures", ()))
        if failed and not mask.edited:
            raise InputError(f"its segmentation failed, so {mask.path} is from an earlier run.")
        try:
            return read_mask(mask.path, scheme or self.scheme(case)[0]), mask
        except SchemeError as error:
            # A stray value in a mask whose scheme is recorded says nothing of the other masks.
            kind = InputError if mask.scheme else SchemeError
            raise kind(str(error).replace("--labels", "--prediction-labels")) from None
