"""From loose image files to cases: BraTS, BIDS, hospitals' exports and hand-made folders."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from glioseg.pipeline.cases.adopting import adopt, group_unnamed, is_patient_folder
from glioseg.pipeline.cases.case import Case, CaseList, PassedOver, Problem
from glioseg.pipeline.cases.choosing import REMEDY, choose
from glioseg.pipeline.cases.contents import SCAN, content_of
from glioseg.pipeline.cases.folders import File, read_paths
from glioseg.pipeline.cases.grouping import Group, group_by, group_scans
from glioseg.pipeline.cases.identities import identify
from glioseg.pipeline.cases.names import LABEL, OTHER, UNNAMED, without_mask_words

_NO_CASE = "Its name tells no sequence, and it lies in no patient's folder."


def group_files(paths: Sequence[Path], root: Path, needs_mask: bool = False) -> CaseList:
    """Make cases of the image files under a root, and account for those that are in none."""
    files = read_paths(paths, root)
    groups = group_scans([file for file in files if file.is_scan], root.name)
    strays = adopt(groups, [file for file in files if not file.is_scan])
    unnamed = group_unnamed(strays, groups)
    grouped = {file for group in unnamed for file in group.files}
    strays = adopt(unnamed, [file for file in strays if file not in grouped])
    groups += unnamed
    # A mask without scans, or a patient's folder with none that can be used, is a failure.
    lost = {
        f
        for f in strays
        if f.role == LABEL or (f.role == OTHER and is_patient_folder(f.place, groups))
    }
    groups += group_by((f for f in strays if f in lost), lambda f: f.name.owner * (f.role == LABEL))
    others = [PassedOver(str(f.path), f.name.remark or _NO_CASE) for f in strays if f not in lost]
    return _cases(groups, root, needs_mask) + CaseList([], [], others)


def group_masks(paths: Sequence[Path], root: Path) -> CaseList:
    """Make a case of each mask under a root that holds no scans, whatever the masks are called."""
    files = read_paths(paths, root)
    others = [PassedOver(str(file.path), file.name.remark) for file in files if file.role == OTHER]
    masks = [_as_mask(file) for file in files if file.role != OTHER]
    groups = group_by(masks, lambda file: file.name.owner)
    return _cases(groups, root, needs_mask=True) + CaseList([], [], others)


def _as_mask(file: File) -> File:
    literal = file.name.literal if file.name.exact else without_mask_words(file.name.literal)
    return replace(file, name=replace(file.name, role=LABEL, literal=literal))


def holds_scans(paths: Sequence[Path], root: Path) -> bool:
    """Tell a data set from a folder of masks alone, by the files most likely to be scans."""
    files = read_paths(paths, root)
    if named := [file for file in files if file.is_scan]:
        has_masks = any(file.role == LABEL for file in files)
        return has_masks or content_of(named[0].path) in (SCAN, None)
    unnamed = [file for file in files if file.role == UNNAMED]
    return any(content_of(file.path) == SCAN for file in unnamed[:2])


def _cases(groups: Sequence[Group], root: Path, needs_mask: bool) -> CaseList:
    named = list(zip(identify(groups, root), groups, strict=True))
    seen = {case.patient for case, group in named if any(file.is_scan for file in group.files)}

    def part(case: Case, group: Group) -> CaseList:
        if group.finding:
            return CaseList([], [Problem(case.id, f"{group.finding} {REMEDY}")])
        found = choose(case, group.files, needs_mask)
        # A visit with only other kinds of scan fails nothing, if its patient has a case.
        is_aside = case.patient in seen and all(file.role == OTHER for file in group.files)
        return replace(found, problems=[]) if is_aside else found

    return CaseList.joined(starmap(part, named))
