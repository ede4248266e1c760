"""Where a run's true masks come from, other than the data set: corrections, and no tumour."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import nibabel as nib
import numpy as np

from glioseg.pipeline.cases.case import Case, CaseList, Problem, some
from glioseg.pipeline.cases.find import find_cases, usable
from glioseg.pipeline.files import absolute_path, write_bytes
from glioseg.pipeline.measuring.masks import FoundMasks
from glioseg.pipeline.measuring.stamps import is_model_output
from glioseg.pipeline.progress import log
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import REGION_DEPTHS, parse_scheme
from glioseg.transforms.core.mask_files import read_mask
from glioseg.transforms.core.nifti import gzipped, read_header
from glioseg.transforms.core.sequences import REFERENCE_ORDER

EMPTY_MASKS = "tumour_free"  # in a run's folder


def with_masks_from(
    folder: Path,
    found: CaseList,
) -> tuple[CaseList, set[str]]:
    """Give each case its mask from a folder, and name those whose mask is a model's, unedited.

    Such a mask never displaces one of the data set's own.
    """
    masks = FoundMasks(absolute_path(folder), (case.id for case in found.cases))
    if not any(case.id in masks for case in found.cases):
        raise InputError(f"No mask in {folder} is named for a case, such as {found.cases[0].id}.")
    if masks.unmatched:
        log.warning("These masks belong to no case: %s.", some([p.name for p in masks.unmatched]))
    cases, problems, kept, unedited = [], list(found.problems), [], set()
    for case in found.cases:
        try:
            mask = masks.get(case.id)
        except InputError as error:
            problems.append(Problem(case.id, str(error)))
            continue
        if mask and mask.edited is False and case.label:
            kept.append(case.id)
        elif mask:
            case = replace(case, label=mask.path, scheme=mask.scheme or case.scheme)
            unedited |= {case.id} if mask.edited is False else set()
        cases.append(case)
    if kept:
        log.warning("The model's masks of %s are unedited, so the data's own are used.", some(kept))
    return replace(found, cases=cases, problems=problems), unedited


def unedited_cases(cases: Sequence[Case], known: Collection[str], are_used: bool) -> list[Case]:
    """Return the cases whose masks are a model's own, and say what becomes of them."""
    unedited = [c for c in cases if c.id in known or (c.label and is_model_output(c.label))]
    names = some([case.id for case in unedited])
    finding = f"The masks of {names} are a model's own, unedited"
    remedy = "If you have checked them, add --use_unedited true."
    if unedited and are_used:
        log.warning("%s. They are taken for truth in training, but never in validation.", finding)
    elif unedited and len(unedited) == len(cases):
        raise InputError(f"{finding}, and there are no others. Correct some. {remedy}")
    elif unedited:
        log.warning("%s, so those cases are left out. %s", finding, remedy)
    return unedited


def with_tumour_free(
    roots: Sequence[str], found: CaseList, data: str | Sequence[str], run: Path
) -> CaseList:
    """Add the cases of data sets without tumours, each with an empty mask written in the run."""
    if not roots:
        return found
    name = absolute_path(data if isinstance(data, str) else data[0]).stem
    found = replace(found, cases=[replace(c, dataset=c.dataset or name) for c in found.cases])
    for root in roots:
        free = find_cases(root)
        cases = [_with_empty_mask(case, absolute_path(root).stem, run) for case in free.cases]
        scans = {case.images for case in cases}  # the folder may lie within the other data
        found = replace(found, cases=[case for case in found.cases if case.images not in scans])
        found += replace(free, cases=cases)
    return usable(found)


def warn_without_enhancement(cases: Sequence[Case]) -> None:
    """Warn of each data set that has tumours but no enhancing one, as a wrong scheme would give."""
    detailed = [case for case in cases if case.scheme and "ET" in case.scheme.regions]
    by_dataset = groupby(sorted(detailed, key=lambda case: case.dataset), lambda c: c.dataset)
    deepest = {name: _deepest_tissue(list(members)) for name, members in by_dataset}
    for name in (name for name, depth in deepest.items() if 0 < depth < REGION_DEPTHS["ET"]):
        log.warning(
            "No training mask%s has enhancing tumour, so the model will learn to find none there. "
            "If they should have some, check the label scheme (--labels).",
            name and f" of {name}",
        )
    if not any(deepest.values()):
        log.warning(
            "No training mask marks the core or the enhancing tumour, so the model will not learn "
            "to find them."
        )


def _deepest_tissue(cases: Sequence[Case]) -> int:
    depth = 0
    for case in cases:
        if depth < REGION_DEPTHS["ET"] and case.label and case.scheme:
            with suppress(InputError):  # the loader reports a bad mask, with all the others
                depth = max(depth, int(read_mask(case.label, case.scheme).voxels.max()))
    return depth


def _with_empty_mask(case: Case, dataset: str, run: Path) -> Case:
    scans = dict(zip(case.sequences, case.images, strict=False))  # one file may stack them all
    reference = next((scans[name] for name in REFERENCE_ORDER if name in scans), case.images[0])
    grid = read_header(reference).grid
    path = absolute_path(run / EMPTY_MASKS / f"{case.id}_seg.nii.gz")
    write_bytes(path, gzipped(nib.Nifti1Image(np.zeros(grid.shape, np.uint8), grid.affine)))
    scheme = parse_scheme("brats2020")  # any that has all three regions
    return replace(case, label=path, scheme=scheme, dataset=case.dataset or dataset)
