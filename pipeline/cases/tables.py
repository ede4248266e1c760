"""Cases from a CSV file of paths, as a spreadsheet saves it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from glioseg.pipeline.cases.case import ANY_SPLIT, Case, CaseList, Problem
from glioseg.pipeline.cases.entries import case_from_entry
from glioseg.pipeline.cases.names import LABEL, role_in
from glioseg.pipeline.files import read_csv
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.nifti import is_image
from glioseg.transforms.core.sequences import SEQUENCES, words

_COLUMNS = {
    "id": ("case", "caseid", "id", "name", "casename"),
    "patient": ("patient", "patientid", "subject", "subjectid", "participantid"),
    "visit": ("visit", "session", "timepoint", "date", "studydate", "scandate"),
    "grade": ("grade",),
    "split": ("split", "side", "set"),
    "dataset": ("dataset",),
    "label_scheme": ("labelscheme", "scheme"),
}
_SIDES = {"train": "training", "val": "validation", "test": "test"}
_BLANKS = ("", "na", "n/a", "none", "null", "nan", "-", "#n/a")


def read_table(path: Path) -> CaseList:
    """Read a case from each row. Paths are absolute, or relative to the table."""
    table = read_csv(path, _column)
    columns = _columns(table[0][1] if table else [], path)
    entries, problems = {}, []
    for line, row in table[1:]:
        cells = zip(columns, row, strict=False)
        entry = {column: cell for column, cell in cells if column and cell.lower() not in _BLANKS}
        if any(row[len(columns) :]):
            finding = "it has more cells than the header. Quote paths with commas."
            problems.append(Problem(f"{path.name} line {line}", finding))
        elif entry and row != table[0][1]:
            entries[line] = entry
    rows = Counter(entry.get("patient") for entry in entries.values())
    cases = []
    for line, entry in entries.items():
        try:
            cases.append(_case(entry, path.parent, has_visits=rows[entry.get("patient")] > 1))
        except InputError as error:
            problems.append(Problem(f"{path.name} line {line}", str(error)))
    return CaseList(cases, problems)


def _columns(titles: list[str], path: Path) -> list[str]:
    columns = [_column(title) for title in titles]
    if not set(columns) & set(SEQUENCES):
        raise InputError(f"{path} needs a header row such as: case,flair,t1,t1ce,t2,label")
    # Of a visit's name and its date, the first column counts.
    columns = ["" if c == "visit" and c in columns[:n] else c for n, c in enumerate(columns)]
    if twice := sorted({column for column in columns if column and columns.count(column) > 1}):
        raise InputError(f"{path} has more than one column for {', '.join(twice)}. Keep one.")
    return columns


def _column(title: str) -> str:
    joined = "".join(words(title))
    if known := next((key for key, titles in _COLUMNS.items() if joined in titles), None):
        return known
    role, _ = role_in(title)
    return role if role in (*SEQUENCES, LABEL) and not is_image(title) else ""


def _case(entry: dict[str, str], base: Path, has_visits: bool) -> Case:
    """Read a row. Without an id it takes its patient's, and its visit's if they have several."""
    name = entry.get("patient")
    if name and has_visits and "visit" in entry:
        name = f"{name}_{entry['visit'].replace('/', '-')}"
    case = case_from_entry({"id": name, **entry}, base)
    if "split" not in entry:
        return case
    side = next(
        (s for start, s in _SIDES.items() if entry["split"].lower().startswith(start)), None
    )
    if side is None:
        raise InputError(f"the split {entry['split']!r} is not training, validation or test.")
    return replace(case, sides={ANY_SPLIT: side})
