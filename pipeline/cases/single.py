"""One case, whose scans the user names one by one."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Case, CaseList, refuse
from glioseg.pipeline.cases.entries import case_from_entry
from glioseg.pipeline.cases.find import usable
from glioseg.pipeline.cases.published import scheme_of_layout
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.nifti import Source, is_path, read_header
from glioseg.transforms.core.sequences import TITLES


def single_case(
    labels: str | None = None, name: str | None = None, **scans: str | PathLike[str]
) -> Case:
    """Return the case of these files, by sequence. Their names give its id, unless `name` does."""
    case = case_from_entry({"id": name} | {key: Path(path) for key, path in scans.items()}, Path())
    case = replace(case, scheme=parse_scheme(labels) if labels else scheme_of_layout(case.id))
    refuse(usable(CaseList([case])).problems)
    return case


def single_item(**scans: Source | None) -> dict[str, Any]:
    """Return the item for scans by sequence: paths, or any image that `read_volume` takes."""
    given = {name: scan for name, scan in scans.items() if scan is not None}
    if not given:
        raise InputError("Give at least one of flair, t1, t1ce and t2.")
    if len({id(scan) for scan in given.values()}) < len(given):
        raise InputError("One scan is given as two sequences. Leave out the one that you lack.")
    if len(paths := {name: scan for name, scan in given.items() if is_path(scan)}) == len(given):
        return single_case(None, None, **paths).item()
    for name, scan in given.items():
        try:
            read_header(scan)
        except InputError as error:
            raise InputError(f"{TITLES[name]}: {error}") from None
    return given
