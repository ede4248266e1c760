"""Seeing that no image file and no patient's folder goes unmentioned."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from glioseg.pipeline.cases import vocabulary as vocab
from glioseg.pipeline.cases.case import CaseList, PassedOver, Problem
from glioseg.pipeline.cases.names import without_mask_words
from glioseg.pipeline.cases.vocabulary import has_digit, has_word, skeleton
from glioseg.pipeline.files import PROBABILITIES, RECORDS, SCANS
from glioseg.transforms.core.formats import voxel_file
from glioseg.transforms.core.nifti import is_image, stem
from glioseg.transforms.core.sequences import words

_UNREAD_VOLUMES = (
    r"mnc|mnc\.gz|par|rec|img|img\.gz|mif|mif\.gz|brik|brik\.gz|vtk|vti|gipl|npy|npz|h5"
)
_PICTURES = r"png|jpe?g|tiff?|bmp"
_ARCHIVES = r"zip|tar|tar\.gz|tgz|7z|rar"
_UNREAD = {
    _UNREAD_VOLUMES: "Its format is not one that glioseg reads. Convert it to NIfTI.",
    _PICTURES: "It is a picture, not a volume.",
    _ARCHIVES: "It is an archive. Unpack it, if it holds scans.",
}


def own_outputs(paths: Sequence[Path], root: Path) -> tuple[set[Path], set[Path]]:
    """Return the masks that `glioseg segment` wrote, with their corrections; and its other files.

    They are told by its records, so scans that lie in the same folder are still found. Records
    above the root don't count: the scans that it saved are a data set if the user points at them.
    """

    @cache
    def recorded(folder: Path) -> set[str]:
        records = (folder / RECORDS).glob("*.json") if folder.is_relative_to(root) else ()
        return {path.stem for path in records}

    masks: set[Path] = set()
    extras: set[Path] = set()
    for path in paths:
        here, above, top = (path.parents[min(n, len(path.parents) - 1)] for n in range(3))
        name = stem(path).removesuffix(".seg.dcm")
        case_id = without_mask_words(name) if has_word(vocab.CORRECTED, words(name)) else name
        if name in recorded(here) or case_id in recorded(here):
            (masks if is_image(path.name) else extras).add(path)
        elif (here.name == PROBABILITIES and name in recorded(above)) or (
            above.name == SCANS and here.name in recorded(top)
        ):
            extras.add(path)
    return masks, extras


def accounted(found: CaseList, paths: Sequence[Path], dicom: set[Path], root: Path) -> CaseList:
    """Add the files and the patients' folders that neither a case nor a reason covers."""
    used = {path for case in found.cases for path in case.files}
    listed = {Path(path) for path, _ in found.passed_over}
    companions = {voxel_file(path) for path in paths if is_image(path.name)}
    passed_over = []
    for path in paths:
        if is_image(path.name) and path not in used and path not in listed:
            passed_over.append(PassedOver(str(path), "Its case failed."))
        elif path not in companions and path not in listed and path not in dicom:
            passed_over += [PassedOver(str(path), reason) for reason in _unread(path)]
    readable = [path for path in paths if is_image(path.name) or path in dicom]
    problems = [
        Problem(folder.name, f"{folder} holds no scan in a format that glioseg reads.")
        for folder in _folders_without_scans(found, readable, passed_over, root)
    ]
    return found + CaseList([], problems, passed_over)


def _unread(path: Path) -> Iterator[str]:
    name = path.name.lower()
    return (reason for endings, reason in _UNREAD.items() if re.search(rf"\.({endings})$", name))


def _folders_without_scans(
    found: CaseList, readable: Sequence[Path], passed_over: Sequence[PassedOver], root: Path
) -> Iterator[Path]:
    """Yield the folders with nothing to read that look like the patients' folders beside them."""
    filled = {
        folder for parent in {p.parent for p in readable} for folder in (parent, *parent.parents)
    }
    with_volumes = {
        folder
        for path, reason in passed_over
        if reason != _UNREAD[_PICTURES]
        for folder in Path(path).parents
    }
    kinds: dict[Path, set[str]] = {}
    for case in found.cases:
        own = {*words(case.id), *words(case.declared_patient or "")}
        for folder in case.files[0].parents:
            if folder != root and folder.is_relative_to(root) and own & set(words(folder.name)):
                kinds.setdefault(folder.parent, set()).add(skeleton(folder.name))
    for parent, skeletons in kinds.items():
        for folder in sorted(set(parent.glob("[!._]*/")) - filled):
            numbered_alike = has_digit(folder.name) and skeleton(folder.name) in skeletons
            named_alike = folder in with_volumes and not all("#" in each for each in skeletons)
            if (numbered_alike or named_alike) and not has_word(vocab.ASIDE, words(folder.name)):
                yield folder
