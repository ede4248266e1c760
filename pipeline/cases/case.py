"""A case, and the cases that were found together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from glioseg.pipeline.cases.patients import patient_of
from glioseg.pipeline.files import digest, file_digest
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import LabelScheme

ANY_SPLIT = "*"


@dataclass(frozen=True)
class Case:
    """One visit of one patient.

    `images` has a file for each name in `sequences`, or one file that stacks them all. `scheme`
    is None where nothing declares it. `sides` holds the sides that a manifest gave, by split.
    """

    id: str
    images: tuple[Path, ...] = ()
    sequences: tuple[str, ...] = ()
    label: Path | None = None
    scheme: LabelScheme | None = None
    declared_patient: str | None = None
    grade: str | None = None
    sides: Mapping[str, str] = field(default_factory=dict)
    dicom: tuple[
        tuple[Path, ...], ...
    ] = ()  # each sequence's series; `images` has their first files
    notes: str = ""
    dataset: str = ""  # its data set's name, where a run has several

    @property
    def patient(self) -> str:
        return patient_of(self.declared_patient or self.id)

    @property
    def files(self) -> tuple[Path, ...]:
        return (*self.images, self.label) if self.label else self.images

    def item(self) -> dict[str, Any]:
        """Return the dictionary that `LoadImageSequencesd` takes."""
        item = {
            "case": self.id,
            "patient": self.patient,
            "image": [str(path) for path in self.images],
            "sequences": list(self.sequences),
            "label": self.label and str(self.label),
            "label_scheme": self.scheme and str(self.scheme),
            "dicom": [[str(path) for path in series] for series in self.dicom],
            "notes": self.notes,
            "dataset": self.dataset,
        }
        return {key: value for key, value in item.items() if value}


def item_files(item: Mapping[str, Any]) -> list[Path]:
    images = item["image"] if isinstance(item["image"], list | tuple) else [item["image"]]
    images = [path for series in item.get("dicom", [images]) for path in series]
    return [Path(path) for path in (*images, item.get("label")) if path]


def item_digest(item: Mapping[str, Any]) -> str:
    """Identify an item by what its files hold and mean, wherever they lie."""
    contents = [file_digest(path) for path in item_files(item)]
    return digest(contents, item.get("sequences"), item.get("label_scheme"))


class Problem(NamedTuple):
    case: str
    finding: str

    def __str__(self) -> str:
        return f"{self.case}: {self.finding}"


def refuse(problems: Iterable[Problem]) -> None:
    """Raise one error that names every case, if there are any; equal findings share a line."""
    cases = defaultdict(list)
    for problem in problems:
        cases[problem.finding].append(problem.case)
    if cases:
        lines = (f"{', '.join(names)}: {finding}" for finding, names in cases.items())
        raise InputError("\n".join(lines))


@dataclass(frozen=True)
class CaseList:
    """The usable cases, and why the others are not."""

    cases: list[Case]
    problems: list[Problem] = field(default_factory=list)

    def items(self) -> list[dict[str, Any]]:
        return [case.item() for case in self.cases]
