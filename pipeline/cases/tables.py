"""Cases from a CSV file of paths, as a spreadsheet saves it."""

import csv
import io
from dataclasses import replace
from itertools import product
from pathlib import Path

from glioseg.pipeline.cases.case import ANY_SPLIT, Case, CaseList, Problem
from glioseg.pipeline.cases.datalists import case_from_entry
from glioseg.pipeline.cases.names import role_in
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.nifti import is_nifti
from glioseg.transforms.core.sequences import SEQUENCES, words

_COLUMNS = {
    "id": ("case", "caseid", "id", "name", "casename"),
    "patient": ("patient", "patientid", "subject", "subjectid"),
    "grade": ("grade",),
    "split": ("split", "side", "set"),
}
_SIDES = {"train": "training", "val": "validation", "test": "test"}
_BLANKS = ("", "na", "n/a", "none", "null", "nan", "-", "#n/a")
_HEADER_WITHIN_ROWS = 20


def read_table(path: Path) -> CaseList:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    columns, rows = _split_at_header(text, path)
    cases, problems = [], []
    for line, row in rows:
        cells = zip(columns, (cell.strip() for cell in row), strict=False)
        entry = {column: cell for column, cell in cells if column and cell.lower() not in _BLANKS}
        if not entry or [_column(cell) for cell in row] == columns:
            continue
        try:
            if any(cell.strip() for cell in row[len(columns) :]):
                raise InputError("it has more cells than the header. Quote paths with commas.")
            cases.append(_case(entry, path.parent))
        except InputError as error:
            problems.append(Problem(f"{path.name} line {line}", str(error)))
    return CaseList(cases, problems)


def _split_at_header(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Find the delimiter and the row that name the most columns; titles may stand above it."""
    tables = {}
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        tables[delimiter] = [(reader.line_num, row) for row in reader]
    candidates = [
        ([_column(cell) for cell in rows[index][1]], rows[index + 1 :])
        for rows, index in product(tables.values(), range(_HEADER_WITHIN_ROWS))
        if index < len(rows)
    ]
    candidates = [pair for pair in candidates if set(pair[0]) & set(SEQUENCES)]
    if not candidates:
        raise InputError(f"{path} needs a header row such as: case,flair,t1,t1ce,t2,label")
    columns, rows = max(candidates, key=lambda pair: sum(map(bool, pair[0])))
    if twice := sorted({column for column in columns if column and columns.count(column) > 1}):
        raise InputError(f"{path} has more than one column for {', '.join(twice)}. Keep one.")
    return columns, rows


def _column(title: str) -> str:
    joined = "".join(words(title))
    if known := next((key for key, titles in _COLUMNS.items() if joined in titles), None):
        return known
    try:
        return "" if is_nifti(title.strip()) else role_in(title) or ""
    except InputError:  # several sequences in one cell: a row split by the wrong delimiter
        return ""


def _case(entry: dict[str, str], base: Path) -> Case:
    case = case_from_entry({"id": entry.get("patient"), **entry}, base)
    if "split" not in entry:
        return case
    side = next(
        (s for start, s in _SIDES.items() if entry["split"].lower().startswith(start)), None
    )
    if side is None:
        raise InputError(f"the split {entry['split']!r} is not training, validation or test.")
    return replace(case, sides={ANY_SPLIT: side})
