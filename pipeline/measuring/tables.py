"""The three tables: a row for each case, for each lesion, and for each later visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from glioseg.pipeline.cases.case import Problem
from glioseg.pipeline.measuring.records import CaseRecord

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

TREATED_BRAINS = (
    "The shipped model has not seen treated brains: after surgery or radiotherapy, check its "
    "masks by eye. These are measurements, not a category of response."
)

_REGIONS = ("wt", "tc", "et")
_RARE_TISSUES = ("non_enhancing", "cyst", "cavity")
_TISSUES = ("necrosis", "oedema", "enhancing", *_RARE_TISSUES)
_CHANGING = dict.fromkeys((*_REGIONS, *_TISSUES), "ml") | {"et_products": "mm2"}
COLUMNS = {
    "volumes": (
        *("case", "wt_ml", "tc_ml", "et_ml", "sequences", "warnings", "doubt"),
        *("tumour_detected", "tumour_slices", "patient", "visit", "edited"),
        *(f"{tissue}_ml" for tissue in _TISSUES),
        *("lesions", "specks_ml", "et_products_mm2", "side", "brain_ml", "slice_mm"),
        *(f"{region}_doubt" for region in _REGIONS),
        *("dropped_candidates", "dropped_ml"),
    ),
    "lesions": (
        *("case", "lesion", "wt_ml", "tc_ml", "et_ml"),
        *("et_diameter_mm", "et_perpendicular_mm", "et_product_mm2"),
        *("centre_x_mm", "centre_y_mm", "centre_z_mm", "side", "left_percent", "new"),
    ),
    "changes": (
        *("patient", "case", "visit", "previous_case"),
        *("new_lesions", "new_lesions_ml", "gone_lesions", "gone_lesion_numbers", "aligned"),
        *(f"{name}_change_{u}" for name, unit in _CHANGING.items() for u in (unit, "percent")),
        *("warnings", "note"),
    ),
}


@dataclass(frozen=True)
class Tables:
    """What `glioseg.measure` and `glioseg.segment_cases` return. docs/measuring.md has the columns.

    Attributes:
        rows: each table's rows, by its name. The three properties give them as pandas DataFrames.
        problems: the cases that could not be measured.
        notes: what the numbers rest on.
    """

    rows: dict[str, list[Row]]
    problems: list[Problem]
    notes: list[str]

    @classmethod
    def of(
        cls, records: Sequence[CaseRecord], problems: Sequence[Problem], notes: list[str]
    ) -> Self:
        """Tabulate measured cases, whose visits have been compared."""
        by_case = {record.case: record for record in records}
        later = [record for record in records if "previous" in record.comparison]
        rows = {
            "volumes": [_case_row(record) for record in records],
            "lesions": [row for record in records for row in _lesion_rows(record)],
            "changes": [_change_row(by_case[r.comparison["previous"]], r) for r in later],
        }
        return cls(rows, list(problems), notes + [TREATED_BRAINS] * bool(later))

    @cached_property
    def volumes(self) -> pd.DataFrame:
        """A row for each case."""
        return self._frame("volumes")

    @cached_property
    def lesions(self) -> pd.DataFrame:
        """A row for each lesion."""
        return self._frame("lesions")

    @cached_property
    def changes(self) -> pd.DataFrame:
        """A row for each visit after a patient's first."""
        return self._frame("changes")

    def columns(self, name: str) -> list[str]:
        """Return a table's columns. Those of tissues that few schemes have appear only if used."""
        used = {column for row in self.rows[name] for column in row}
        return [c for c in COLUMNS[name] if c in used or not c.startswith(_RARE_TISSUES)]

    def _frame(self, name: str) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.rows[name], columns=self.columns(name))

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}: {len(rows)} rows" for name, rows in self.rows.items())
        return f"Tables({counts}, problems: {len(self.problems)})"

    def _repr_html_(self) -> str:
        return self.volumes.dropna(axis=1, how="all").to_html(index=False, max_rows=60)


def case_warnings(record: CaseRecord) -> list[str]:
    """Return the model's warnings, then those of measuring, then those of following it up."""
    own = record.warnings
    if record.edited:
        own = ["This mask was edited." + " The model's own had these warnings:" * bool(own), *own]
    later = (part.get("warnings", ()) for part in (record.measures, record.comparison))
    return [*own, *(warning for part in later for warning in part)]


def _case_row(record: CaseRecord) -> Row:
    row = {
        **record.measures,
        "case": record.case,
        "patient": record.patient,
        "visit": record.visit,
        "edited": record.edited,
        "brain_ml": record.brain and record.brain["volume_ml"],
        "sequences": " ".join(record.sequences),
        "warnings": " ".join(case_warnings(record)),
    }
    if record.edited:  # the rest describes the model's mask, not this one
        return row
    row["doubt"] = record.doubt
    row |= {f"{region.lower()}_doubt": doubt for region, doubt in record.region_doubt.items()}
    if record.dropped is not None:
        row["dropped_candidates"] = len(record.dropped)
        row["dropped_ml"] = round(sum(each["volume_ml"] for each in record.dropped), 3)
    return row


def _lesion_rows(record: CaseRecord) -> list[Row]:
    new = record.comparison.get("new")
    return [
        {"case": record.case, **row, "new": None if new is None else row["lesion"] in new}
        for row in record.measures.get("lesion_rows", ())
    ]


def _change_row(earlier: CaseRecord, later: CaseRecord) -> Row:
    comparison = later.comparison
    row: Row = {
        "patient": later.patient,
        "case": later.case,
        "visit": later.visit,
        "previous_case": earlier.case,
        "warnings": " ".join(comparison["warnings"]),
        "note": TREATED_BRAINS,
    }
    for name, unit in _CHANGING.items():
        before, after = (record.measures.get(f"{name}_{unit}") for record in (earlier, later))
        if before is not None and after is not None:
            row[f"{name}_change_{unit}"] = round(after - before, 3)
            row[f"{name}_change_percent"] = round(100 * (after / before - 1), 1) if before else None
    if "new" in comparison:
        new = [lesion["wt_ml"] for lesion in _lesion_rows(later) if lesion["new"]]
        row |= {"new_lesions": len(new), "new_lesions_ml": round(sum(new), 3)}
        row["gone_lesions"], row["aligned"] = len(comparison["gone"]), comparison["aligned"]
        row["gone_lesion_numbers"] = "; ".join(map(str, comparison["gone"]))
    return row
