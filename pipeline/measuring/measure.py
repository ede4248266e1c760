"""Measuring any tool's folder of masks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case, CaseList, Problem, refuse
from glioseg.pipeline.cases.find import find_cases
from glioseg.pipeline.files import absolute_path, claimed, write_bytes
from glioseg.pipeline.measuring.case import has_scans, measure_case, with_converted_dicom
from glioseg.pipeline.measuring.followup import with_follow_up
from glioseg.pipeline.measuring.job import Job, find_job, job_schemes
from glioseg.pipeline.measuring.records import CaseRecord, scans_item
from glioseg.pipeline.measuring.results import RESULTS, case_summary, write_results
from glioseg.pipeline.measuring.tables import Tables
from glioseg.pipeline.measuring.views import case_view
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.reports.brains import brain_scans
from glioseg.pipeline.reports.masks import write_mask_report
from glioseg.pipeline.reports.pictures import case_picture
from glioseg.pipeline.reports.viewer import viewer_page, viewer_path
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import LabelScheme, parse_scheme
from glioseg.transforms.core.mask_files import read_mask

_Path = str | PathLike[str]


def measure(
    masks: _Path,
    data: _Path | None = None,
    output_dir: _Path | None = None,
    *,
    labels: str | None = None,
    series: str | None = None,
    viewers: bool = False,
) -> Tables:
    """Measure tumours, their lesions, and their change between visits.

    Args:
        masks: a folder of masks named for their cases, from any tool or corrected; or one mask.
        data: the cases' scans, for the brain's volume, the side, and aligning visits. A folder
            that `segment` wrote knows where its scans are.
        output_dir: where the tables and the report go; without it, nothing is written.
        labels: the masks' label scheme, where it is not recorded with them.
        series: DICOM series by number, as in `flair=5,t1=none`.
        viewers: also draw each case, in the report and in a viewer. That takes longer than
            measuring it, and loads torch if there are skulls to strip.

    Returns:
        The three tables. A case that could not be measured is named in their `problems`.

    Example:
        >>> tables = glioseg.measure("masks", "scans")  # doctest: +SKIP
        >>> tables.lesions.query("et_perpendicular_mm >= 10")  # doctest: +SKIP
    """
    root = absolute_path(masks)
    job = find_job(root, find_cases(absolute_path(data), series=series) if data else None)
    schemes = dict(job_schemes(job, parse_scheme(labels) if labels else None))
    folder = absolute_path(output_dir) if output_dir else None
    run = {"kind": "measurement", "masks": str(root), "data": data and str(absolute_path(data))}
    claim = folder and claimed(folder, "run.json", RESULTS, lambda old: _conflict(old, run))
    with claim or nullcontext():
        records = list(_measured(job, schemes))
        if not records:
            refuse(job.problems)
        records = with_follow_up(records, {case: mask.path for case, mask in job.masks.items()})
        tables = Tables.of(records, job.problems, job.notes)
        if folder:
            for record in records:  # an earlier run's may show another mask
                viewer_path(folder, record.case).unlink(missing_ok=True)
            write_results(folder, records, tables, job.passed_over, run)
            pictures = _draw_all(folder, records, job) if viewers else {}
            cases = [case_summary(record, pictures.get(record.case, ())) for record in records]
            write_mask_report(
                folder, "Measurements", tables.notes, cases, job.problems, job.passed_over
            )
    for line in filter(None, [CaseList([], [], job.passed_over).summary(), *tables.notes]):
        log.info("%s", line)
    return tables


def _conflict(earlier: Mapping[str, Any], run: Mapping[str, Any]) -> str | None:
    if earlier.get("kind") == "segmentation":
        return "the tables of `glioseg segment`, which updates them when it is run again"
    return None if earlier.get("masks") == run["masks"] else "the results of another run"


def _measured(job: Job, schemes: Mapping[str, LabelScheme]) -> Iterator[CaseRecord]:
    def work(name: str) -> CaseRecord:
        case, mask, scheme = job.cases[name], job.masks[name], str(schemes[name])
        item = mask.record.item if mask.record and not case.images else scans_item(case.item())
        record = mask.record or CaseRecord(name, item, scheme)
        if scheme != record.label_scheme:
            record = replace(record, label_scheme=scheme, measured="")
        return measure_case(replace(record, case=name, item=item), mask)

    names = sorted(job.masks)
    futures = progress(prefetch(work, names), len(names), "Measuring", unit="case")
    for name, future in zip(names, futures, strict=True):
        try:
            yield future.result()
        except InputError as error:
            job.problems.append(Problem(name, str(error)))


def _draw_all(folder: Path, records: Sequence[CaseRecord], job: Job) -> dict[str, list[bytes]]:
    """Write each case's viewer, and return its picture."""

    def draw(record: CaseRecord) -> list[bytes]:
        depths = read_mask(job.masks[record.case].path, parse_scheme(record.label_scheme))
        item = with_converted_dicom(record.item) if has_scans(record.item) else {}
        scans = Case(record.case, tuple(item.get("image", ())), tuple(item.get("sequences", ())))
        view = case_view(record, depths, brain_scans(scans))
        write_bytes(viewer_path(folder, record.case), viewer_page(view))
        return [case_picture(view)]

    futures = progress(prefetch(draw, records), len(records), "Drawing", unit="case")
    return {record.case: future.result() for record, future in zip(records, futures, strict=True)}
