"""Any tool's folder of masks: which file is whose, and whether a person has corrected it."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from glioseg.pipeline.cases.case import item_files
from glioseg.pipeline.cases.folders import walk
from glioseg.pipeline.cases.names import without_mask_words
from glioseg.pipeline.cases.vocabulary import CORRECTED, has_word
from glioseg.pipeline.files import PROBABILITIES, RECORDS, SCANS, file_digest
from glioseg.pipeline.measuring.records import CaseRecord, mask_name, read_record, record_path
from glioseg.pipeline.measuring.stamps import stamp_of, was_edited
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import LabelScheme, parse_scheme
from glioseg.transforms.core.mask_files import read_mask
from glioseg.transforms.core.nifti import is_image, stem
from glioseg.transforms.core.sequences import words

_NO_MASK = r"probs?|probabilit\w+"
# 3D Slicer keeps a loaded file's own ending inside the name that it proposes.
_INNER_ENDINGS = r"(\.nii|\.gz|\.seg)+(?=$|[_. -])"


@dataclass(frozen=True)
class FoundMask:
    """A case's mask file, with the record that `segment` left beside it, if there is one."""

    path: Path
    record: CaseRecord | None = None

    @property
    def scheme(self) -> LabelScheme | None:
        """Return the label scheme that `segment` wrote the case in."""
        recorded = self.record and self.record.label_scheme
        return parse_scheme(recorded) if recorded else None

    @cached_property
    def sha256(self) -> str:
        """Return the file's hash."""
        return file_digest(self.path)

    @property
    def is_as_written(self) -> bool:
        """Tell whether this is the very file that `segment` wrote, which may be written again."""
        if not self.record or self.path.name != (name := mask_name(self.record.case)):
            return False
        own = (self.record.written.get(name), self.record.replaced.get(name))
        return not self.record.written or self.sha256 in own

    @cached_property
    def edited(self) -> bool | None:
        """Tell whether the voxels differ from those of glioseg's mask; None for another tool's."""
        if self.is_as_written:
            return False
        by_header = was_edited(self.path)
        if by_header is False or not self.record or not (scheme := self.scheme):
            return by_header
        try:
            depths = read_mask(self.path, scheme)
        except InputError:  # whoever reads the mask reports that
            return True
        labels = Volume(scheme.to_labels(depths.voxels), depths.affine)
        return stamp_of(labels) != self.record.stamp


class FoundMasks:
    """Finds `<case>.nii.gz`, `<case>_seg.nrrd`, `<case>/prediction.nii.gz` and the like.

    Args:
        root: a folder, or one mask.
        cases: the ids to look for.
        scans: files that are known to be no masks.

    Attributes:
        unmatched: the images that belong to none of them.
    """

    def __init__(self, root: Path, cases: Iterable[str], scans: Container[Path] = ()) -> None:
        if not root.exists():
            raise InputError(f"{root} does not exist.")
        self.root = root
        self._files: dict[str, list[Path]] = defaultdict(list)
        self.unmatched: list[Path] = []
        ids = {case.casefold(): case for case in cases}
        only = next(iter(ids.values())) if root.is_file() and len(ids) == 1 else None
        for path in (path for path in _image_files(root) if path not in scans):
            owner = next((ids[name] for name in _owners(path) if name in ids), only)
            (self._files[owner] if owner else self.unmatched).append(path)

    def __contains__(self, case: str) -> bool:
        return case in self._files

    def get(self, case: str) -> FoundMask | None:
        """Return a case's mask, or None. A correction wins over the mask that it corrects.

        Raises:
            InputError: several files could be it.
        """
        paths = self._files.get(case, [])
        if self.root.is_file():  # it may have been given for a case of another name
            records = (_record_in(self.root.parent, name) for name in (stem(self.root), case))
            return FoundMask(self.root, next(filter(None, records), None)) if paths else None
        folders = dict.fromkeys([self.root, *(path.parent for path in paths)])
        homes = {folder: record for folder in folders if (record := _record_in(folder, case))}
        if homes:
            masks = [mask for home in homes.items() for mask in self._latest(*home, paths)]
        else:
            masks = [FoundMask(p) for p in list(filter(self._says_corrected, paths)) or paths]
        if len(masks) > 1:
            raise InputError(
                f"both {masks[0].path} and {masks[1].path} could be its mask. Move one away."
            )
        return masks[0] if masks else None

    def _latest(self, folder: Path, record: CaseRecord, paths: list[Path]) -> list[FoundMask]:
        """Return the mask that `segment` wrote in a folder, or the corrections of it."""
        own = FoundMask(folder / mask_name(record.case), record)
        others = [
            FoundMask(path, record)
            for path in paths
            if path != own.path and self._corrects(path, folder, record)
        ]
        masks = others + [own] * (own.path in paths)
        # If several were changed, only their owner knows which one counts.
        return [mask for mask in masks if others and mask.edited] or masks[:1]

    def _corrects(self, path: Path, folder: Path, record: CaseRecord) -> bool:
        """Tell a correction from the data set's own files, which may lie in the same folder."""
        scans = item_files(record.item)
        if path.resolve() in {file.resolve() for file in (*scans, Path(record.truth))}:
            return False
        has_plain_name = _owners(path)[1] == record.case.casefold()
        among_scans = folder.resolve() in {scan.parent.resolve() for scan in scans}
        is_beside = path.parent == folder and (has_plain_name or not among_scans)
        return is_beside or self._says_corrected(path)

    def _says_corrected(self, path: Path) -> bool:
        return has_word(CORRECTED, words(str(path.relative_to(self.root))))


def _image_files(root: Path) -> Iterator[Path]:
    """Yield the images under a folder, but for the probabilities and scans that `segment` saved."""
    for path in [root] if root.is_file() else walk(root):
        above = (folder for folder in path.parents[:2] if folder.name in (PROBABILITIES, SCANS))
        is_extra = any(f != root and (f.parent / RECORDS).is_dir() for f in above)
        if is_image(path.name) and (path == root or not is_extra):
            yield path


def _owners(path: Path) -> list[str]:
    """Return the ids that a file may stand for, the most literal first."""
    name = stem(path).casefold()
    if has_word(_NO_MASK, words(name)):
        return [name, name]
    return [
        name,
        re.sub(_INNER_ENDINGS, "", name),
        without_mask_words(name) or path.parent.name.casefold(),
    ]


def _record_in(folder: Path, case: str) -> CaseRecord | None:
    return read_record(record_path(folder, case))
