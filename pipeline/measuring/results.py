"""The files that sum up a folder of measured cases, for `segment` and `measure` alike."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import PassedOver
from glioseg.pipeline.files import read_json, write_record
from glioseg.pipeline.measuring.annotations import rewrite_table
from glioseg.pipeline.measuring.legends import write_label_tables
from glioseg.pipeline.measuring.records import CaseRecord
from glioseg.pipeline.measuring.tables import COLUMNS, Tables, case_warnings
from glioseg.pipeline.reports.masks import MaskSummary
from glioseg.pipeline.versions import versions
from glioseg.transforms.core.doubt import doubtful_regions
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import REGION_DEPTHS, parse_scheme

RESULTS = ("run.json", "report.html", *(f"{name}.csv" for name in COLUMNS))


def write_results(
    folder: Path,
    records: Sequence[CaseRecord],
    tables: Tables,
    passed_over: Sequence[PassedOver],
    run: Mapping[str, Any],
) -> None:
    """Write the three tables, the viewers' label tables, and run.json.

    Args:
        run: what run.json says of the job besides: its `kind`, and its inputs or its model.
    """
    own = {}
    with suppress(OSError, InputError, KeyError, TypeError):  # then any table may be the user's
        own = dict(read_json(folder / "run.json")["tables_sha256"])
    hashes = {
        name: rewrite_table(
            folder / f"{name}.csv", tables.rows[name], tables.columns(name), own.get(name)
        )
        for name in COLUMNS
    }
    schemes = {name: parse_scheme(name) for name in sorted({r.label_scheme for r in records})}
    for scheme in schemes.values():
        write_label_tables(folder, scheme)
    outcome = {
        "versions": versions(),
        "label_legend": {name: scheme.legend for name, scheme in schemes.items()},
        "notes": tables.notes,
        "failures": [problem._asdict() for problem in tables.problems],
        "passed_over": [each._asdict() for each in passed_over],
        "cases": {record.case: record.label_scheme for record in records},
        "edited": [record.case for record in records if record.edited],
        "tables_sha256": hashes,
    }
    write_record(folder / "run.json", {"kind": run["kind"], **outcome, **run})


def case_summary(record: CaseRecord, pictures: Sequence[Path | bytes] = ()) -> MaskSummary:
    """Return what report.html says of a case."""
    measures, new, own = record.measures, record.comparison.get("new"), not record.edited
    volumes = {region: measures.get(f"{region.lower()}_ml") for region in REGION_DEPTHS}
    details = {
        "Side: {}.": measures.get("side"),
        "Axial slices: {}.": measures.get("tumour_slices"),
    }
    return MaskSummary(
        record.case,
        {region: volume for region, volume in volumes.items() if volume is not None},
        record.sequences,
        case_warnings(record),
        [text.format(value) for text, value in details.items() if value] + record.notes,
        pictures,
        record.patient if record.comparison.get("in_order", True) else None,
        record.visit,
        lesions=measures.get("lesions"),
        doubt=record.doubt if own else None,
        region_doubt=record.region_doubt if own else None,
        doubtful=doubtful_regions(record.region_doubt) if own else (),
        dropped=(record.dropped or ()) if own else (),
        edited=bool(record.edited),
        new_lesions=None if new is None else len(new),
    )
