"""A case, and the cases that were found together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from glioseg.pipeline.cases.patients import patient_of
from glioseg.pipeline.cases.visits import split_visit
from glioseg.pipeline.files import digest, file_digest
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.formats import voxel_file
from glioseg.transforms.core.labels import SCHEMES, LabelScheme

ANY_SPLIT = "*"


@dataclass(frozen=True)
class Case:
    """One visit of one patient.

    `images` has a file for each name in `sequences`, or one file that stacks them all. `scheme`
    is None where nothing declares it. `sides` holds the sides that a manifest gave, by split.
    `notes` and `warnings` hold a sentence a line, on how its files were chosen and what it lacks.
    """

    id: str
    images: tuple[Path, ...] = ()
    sequences: tuple[str, ...] = ()
    label: Path | None = None
    scheme: LabelScheme | None = None
    declared_patient: str | None = None
    grade: str | None = None
    sides: Mapping[str, str] = field(default_factory=dict)
    dicom: tuple[tuple[Path, ...], ...] = ()  # the series whose first files `images` has
    notes: str = ""
    dataset: str = ""  # its data set's name, where a run has several
    declared_visit: str | None = None
    warnings: str = ""

    @property
    def patient(self) -> str:
        """Return the patient's id, which all their visits share."""
        return patient_of(self.declared_patient or self.id, bool(self.declared_patient))

    @property
    def visit(self) -> str:
        """Return the visit as the user names it, such as `week-013`; empty if nothing does."""
        return self.declared_visit or split_visit(self.id)[1]

    @property
    def files(self) -> tuple[Path, ...]:
        """Return its scans, and then its mask if it has one."""
        return (*self.images, self.label) if self.label else self.images

    def require_scheme(self) -> LabelScheme:
        """Return the label scheme; if nothing has declared one, an InputError says how to."""
        if self.scheme:
            return self.scheme
        if "brats-ped-" in self.id.lower():
            raise InputError(
                "the editions of BraTS-PED give one id different labels. Declare yours with "
                "--labels: brats-ped from 2024 on, or brats2023 if 3 is the enhancing tumour."
            )
        raise InputError(
            "nothing says what its mask's values mean. Declare it with --labels: "
            f"{', '.join(SCHEMES)}, or values as in necrosis=1,oedema=2,enhancing=4."
        )

    def item(self) -> dict[str, Any]:
        """Return the dictionary that `LoadImageSequencesd` takes."""
        item = {
            "case": self.id,
            "patient": self.patient,
            "visit": self.visit,
            "image": [str(path) for path in self.images],
            "sequences": list(self.sequences),
            "label": self.label and str(self.label),
            "label_scheme": self.scheme and str(self.scheme),
            "dicom": [[str(path) for path in series] for series in self.dicom],
            "notes": self.notes,
            "warnings": self.warnings,
            "dataset": self.dataset,
        }
        return {key: value for key, value in item.items() if value}


def item_files(item: Mapping[str, Any]) -> list[Path]:
    """Return every file that an item's scans and mask are read from."""
    images = item["image"] if isinstance(item["image"], list | tuple) else [item["image"]]
    images = [path for series in item.get("dicom", [images]) for path in series]
    paths = [Path(path) for path in (*images, item.get("label")) if path]
    return paths + [voxels for path in paths if (voxels := voxel_file(path)) != path]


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


class PassedOver(NamedTuple):
    """An image file, or a DICOM series' folder, that no case uses."""

    path: str
    reason: str  # a whole sentence; files that share one are counted together

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclass(frozen=True)
class CaseList:
    """The usable cases, why the others are not, and the image files that no case uses."""

    cases: list[Case]
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)

    @staticmethod
    def joined(parts: Iterable[CaseList]) -> CaseList:
        """Return several lists as one."""
        whole = CaseList([])
        for part in parts:
            whole.cases.extend(part.cases)
            whole.problems.extend(part.problems)
            whole.passed_over.extend(part.passed_over)
        return whole

    def __add__(self, other: CaseList) -> CaseList:
        return self.joined([self, other])

    def items(self) -> list[dict[str, Any]]:
        """Return each case as the dictionary that `LoadImageSequencesd` takes."""
        return [case.item() for case in self.cases]

    def summary(self, most_reasons: int = 8) -> str:
        """Return a few lines on the files passed over, by reason; empty if there are none."""
        if not self.passed_over:
            return ""
        names = defaultdict(list)
        for path, reason in self.passed_over:
            names[reason].append("/".join(Path(path).parts[-2:]))
        commonest = sorted(names, key=lambda reason: -len(names[reason]))
        lines = [f"  {some(names[reason], 2)}: {reason}" for reason in commonest[:most_reasons]]
        if rest := sum(len(names[reason]) for reason in commonest[most_reasons:]):
            lines.append(f"  and {rest} more, for other reasons.")
        title = f"Image files passed over: {len(self.passed_over)} (`glioseg manifest` lists all)"
        return "\n".join([title, *lines])


def some(names: Sequence[str], shown: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if names[shown:] else "")
