"""Summing up a folder of masks: those of this run, of earlier runs, and their corrections."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import CaseList, PassedOver, Problem, some
from glioseg.pipeline.files import file_digest
from glioseg.pipeline.inference.case_files import drawing_paths
from glioseg.pipeline.measuring.case import measure_case
from glioseg.pipeline.measuring.followup import with_follow_up
from glioseg.pipeline.measuring.masks import FoundMask, FoundMasks
from glioseg.pipeline.measuring.records import CaseRecord, mask_name, read_records, scans_item
from glioseg.pipeline.measuring.results import case_summary, write_results
from glioseg.pipeline.measuring.tables import Tables
from glioseg.pipeline.progress import log
from glioseg.pipeline.reports.masks import write_mask_report
from glioseg.transforms.core.errors import InputError

_DAMAGED = "This record is damaged, so its case is left out until it is segmented again."
_STRAY = "It is named for no case. If it is a correction, call it <case>_corrected."


def summarise_folder(
    folder: Path, run: Mapping[str, Any], found: CaseList, failures: Sequence[Problem], report: bool
) -> Tables:
    """Bring each case's measures up to date, and write the tables, run.json and the report.

    Args:
        run: what run.json says of the model and its settings.
        found: this run's cases, whose scans may have moved or been given to another patient.
    """
    stored, damaged = read_records(folder)
    files = FoundMasks(folder, stored)
    masks, records, problems = _measured(files, stored, found, failures)
    records = with_follow_up(records, {case: mask.path for case, mask in masks.items()})
    for record in records:
        if record != stored[record.case]:
            record.write(folder)
        if record.drawn != record.measured:  # they show another mask
            for path in drawing_paths(folder, record.case).values():
                path.unlink(missing_ok=True)
    records = [_with_folder_warnings(record, folder, run["recipe"]) for record in records]
    notes = []
    if edited := [record.case for record in records if record.edited]:
        notes.append(f"Edited masks were kept, and measured as they stand: {some(edited)}.")
    strays = [*(PassedOver(str(path), _DAMAGED) for path in damaged), *_strays(files, found)]
    passed_over = [*found.passed_over, *strays]
    tables = Tables.of(records, [*failures, *problems], notes)
    write_results(folder, records, tables, passed_over, run)
    if report:
        cases = [case_summary(record, _pictures(folder, record.case)) for record in records]
        model = run["model"].get("name", run["model"]["bundle"])
        notes = [f"Segmented by {model}.", *tables.notes]
        write_mask_report(folder, "Segmentation", notes, cases, tables.problems, passed_over)
    else:
        (folder / "report.html").unlink(missing_ok=True)  # it would be out of date
    for line in (*tables.notes, *strays, *problems):
        log.info("%s", line)
    return tables


def _measured(
    files: FoundMasks,
    stored: Mapping[str, CaseRecord],
    found: CaseList,
    failures: Sequence[Problem],
) -> tuple[dict[str, FoundMask], list[CaseRecord], list[Problem]]:
    """Return the finished cases' masks and records, and the corrections that can't be read."""
    failed = {problem.case for problem in failures}
    items = {case.id: scans_item(case.item()) for case in found.cases}
    masks, records, problems = {}, [], []
    for case, record in stored.items():
        try:
            mask = None if case in failed else files.get(case)
            if mask and mask.record and (record.drawn == mask.sha256 or not mask.is_as_written):
                records.append(
                    measure_case(replace(record, item=items.get(case, record.item)), mask)
                )
                masks[case] = mask
        except InputError as error:
            problems.append(Problem(case, str(error)))
    return masks, records, problems


def _strays(files: FoundMasks, found: CaseList) -> list[PassedOver]:
    """List the images beside the masks, but for the data's own."""
    beside = [path for path in files.unmatched if path.parent == files.root]
    if not beside:
        return []
    data = [path for case in found.cases for path in case.files]
    known = {path.resolve() for path in (*data, *(Path(each.path) for each in found.passed_over))}
    return [PassedOver(str(path), _STRAY) for path in beside if path.resolve() not in known]


def _with_folder_warnings(record: CaseRecord, folder: Path, recipe: str) -> CaseRecord:
    """Warn of a case's files that this run did not replace, though they are not what it makes."""
    names = sorted((record.written | record.replaced).keys() - {mask_name(record.case)})
    others = [
        name
        for name in names
        if (folder / name).exists()
        and record.written.get(name) not in ("", file_digest(folder / name))
    ]
    checks = {
        f"It was segmented by glioseg {record.version}, with another model or other settings.": (
            record.recipe != recipe and not record.edited
        ),
        f"Edited or from an earlier run, and so left alone and not measured: {some(others, 2)}.": (
            bool(others)
        ),
    }
    warnings = [text for text, holds in checks.items() if holds]
    return replace(
        record,
        measures=record.measures | {"warnings": [*record.measures.get("warnings", ()), *warnings]},
    )


def _pictures(folder: Path, case: str) -> list[Path]:
    paths = drawing_paths(folder, case)
    return [paths[kind] for kind in ("picture", "review") if paths[kind].exists()]
