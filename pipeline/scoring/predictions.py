"""Any tool's folder of masks: which file is whose, and what its values mean."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.folders import walk
from glioseg.pipeline.files import read_json
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import LabelScheme, SchemeError, parse_scheme, read_mask
from glioseg.transforms.core.nifti import is_nifti, stem

_MASK_WORD = r"(?:d?seg|segm|segmentation|pred|prediction|predicted|mask|labels?|output|out)"


class Predictions:
    """Finds `<case>.nii.gz`, `<case>_seg.nii.gz`, `<case>/prediction.nii.gz` and the like."""

    def __init__(self, root: Path, cases: Sequence[Case], labels: str | None = None) -> None:
        if not root.exists():
            raise InputError(f"{root} does not exist.")
        self.root = root
        self._given = parse_scheme(labels) if labels else None
        self._files: dict[str, list[Path]] = defaultdict(list)
        self.unmatched: list[Path] = []
        ids = {case.id.casefold(): case.id for case in cases}
        for path in self._masks():
            owner = next((ids[name] for name in _owners(path) if name in ids), None)
            owner = owner or (cases[0].id if root.is_file() and len(cases) == 1 else None)
            (self._files[owner] if owner else self.unmatched).append(path)
        if not self._files:
            raise InputError(
                f"No mask in {root} is named for a true case, as {cases[0].id}.nii.gz is."
            )

    def _masks(self) -> Iterator[Path]:
        for path in [self.root] if self.root.is_file() else walk(self.root):
            if is_nifti(path.name) and path.parent != self.root / "probabilities":
                yield path

    @cached_property
    def run(self) -> dict[str, Any]:
        """Return the run.json that `glioseg segment` left with the masks, or nothing."""
        path = (self.root.parent if self.root.is_file() else self.root) / "run.json"
        content = read_json(path) if path.is_file() else None
        return (
            content if isinstance(content, dict) and content.get("kind") == "segmentation" else {}
        )

    @property
    def covers_slice(self) -> bool:
        return self.run.get("model", {}).get("covers") == "slice"

    def scheme(self, case: Case, true_scheme: LabelScheme) -> tuple[LabelScheme, str]:
        """Return the scheme of a case's prediction, and where that knowledge comes from."""
        names = [stem(path) for path in self._files.get(case.id, ())] or [case.id]
        recorded = self.run.get("cases", {})
        if name := recorded.get(names[0]) or next(iter(recorded.values()), None):
            return parse_scheme(name), "from their run.json"
        return (
            (self._given, "as declared")
            if self._given
            else (true_scheme, "assumed, as the truth's")
        )

    def read(self, case: Case, scheme: LabelScheme) -> Volume:
        files = self._files.get(case.id, [])
        if not files:
            raise InputError(f"{self.root} has no prediction for it.")
        if len(files) > 1:
            raise InputError(f"both {files[0]} and {files[1]} could be its prediction. Keep one.")
        if any(failure["case"] == case.id for failure in self.run.get("failures", ())):
            raise InputError(f"its segmentation failed, so {files[0]} is from an earlier run.")
        try:
            return read_mask(files[0], scheme)
        except SchemeError as error:
            raise SchemeError(str(error).replace("--labels", "--prediction-labels")) from None


def _owners(path: Path) -> list[str]:
    name = stem(path).casefold()
    bare = re.sub(rf"^{_MASK_WORD}([_. -]|$)|([_. -]{_MASK_WORD})+$", "", name)
    return [name, bare or path.parent.name.casefold()]
