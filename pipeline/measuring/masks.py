"""Any tool's folder of masks: which file is whose, and whether a person has corrected it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from glioseg.pipeline.cases.case import item_files
from glioseg.pipeline.cases.folders import walk
from glioseg.pipeline.files import RECORDS, file_digest
from glioseg.pipeline.measuring.records import CaseRecord, mask_name, read_record, record_path
from glioseg.pipeline.measuring.stamps import stamp_of, was_edited
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import LabelScheme, parse_scheme, read_mask
from glioseg.transforms.core.nifti import is_image, stem

PROBABILITIES, SCANS = "probabilities", "scans"  # in a folder that `segment` wrote

_CORRECTED = r"corr|corrected|corrections?|edit|edited|fixed|manual|revised|reviewed"
_MASK = r"d?seg|segm|segmentation|pred|prediction|predicted|mask|labels?|output|out|tumou?r"
_WORD = rf"(?:{_MASK}|{_CORRECTED})"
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
        if not self.record or not (scheme := self.scheme):
            return was_edited(self.path)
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

    Attributes:
        unmatched: the images that belong to none of them.
    """

    def __init__(self, root: Path, cases: Iterable[str]) -> None:
        if not root.exists():
            raise InputError(f"{root} does not exist.")
        self.root = root
        self._files: dict[str, list[Path]] = defaultdict(list)
        self.unmatched: list[Path] = []
        ids = {case.casefold(): case for case in cases}
        only = next(iter(ids.values())) if root.is_file() and len(ids) == 1 else None
        for path in image_files(root):
            owner = next((ids[name] for name in _owners(path) if name in ids), only)
            (self._files[owner] if owner else self.unmatched).append(path)

    def __contains__(self, case: str) -> bool:
        return case in self._files

    def get(self, case: str) -> FoundMask | None:
        """Return a case's mask, or None. A correction wins over the mask that it corrects.

        Raises:
            InputError: several files could be it.
        """
        masks = [FoundMask(path, _record_near(path, case)) for path in self._files.get(case, ())]
        if own := next((mask for mask in masks if self._is_in_own_place(mask)), None):
            # If the model's mask was changed too, only its owner knows which of the two counts.
            others = [FoundMask(m.path, own.record) for m in masks if self._corrects(m, own)]
            masks = others if others and not own.edited else [own, *others]
        else:
            masks = [mask for mask in masks if self._says_corrected(mask.path)] or masks
        if len(masks) > 1:
            raise InputError(
                f"both {masks[0].path} and {masks[1].path} could be its mask. Move one away."
            )
        return masks[0] if masks else None

    @staticmethod
    def _is_in_own_place(mask: FoundMask) -> bool:
        return mask.record is not None and mask.path.name == mask_name(mask.record.case)

    def _corrects(self, mask: FoundMask, own: FoundMask) -> bool:
        """Tell a correction from the data set's own truth, which may lie in the same folder."""
        if mask is own or not own.record:
            return False
        if self._says_corrected(mask.path):
            return True
        among_scans = own.path.parent in {path.parent for path in item_files(own.record.item)}
        same_name = _owners(mask.path)[1] == own.record.case.casefold()
        return mask.path.parent == own.path.parent and (same_name or not among_scans)

    def _says_corrected(self, path: Path) -> bool:
        text = str(path.relative_to(self.root)).casefold()
        return bool(re.search(rf"(?<![a-z])({_CORRECTED})(?![a-z])", text))


def image_files(root: Path) -> Iterator[Path]:
    """Yield the images under a folder, but for the probabilities and scans that `segment` saved."""
    for path in [root] if root.is_file() else walk(root):
        above = (folder for folder in path.parents[:2] if folder.name in (PROBABILITIES, SCANS))
        is_extra = any(f != root and (f.parent / RECORDS).is_dir() for f in above)
        if is_image(path.name) and (path == root or not is_extra):
            yield path


def case_named_by(path: Path) -> str:
    """Return a mask file's name without its endings, and without words such as `_seg`."""
    name = re.sub(_INNER_ENDINGS, "", stem(path), flags=re.IGNORECASE)
    bare = re.sub(rf"^({_WORD}([_. -]|$))+|([_. -]{_WORD})+$", "", name, flags=re.IGNORECASE)
    return bare or path.parent.name


def _owners(path: Path) -> list[str]:
    """Return the ids that a file may stand for, the most literal first."""
    name = stem(path).casefold()
    return [name, re.sub(_INNER_ENDINGS, "", name), case_named_by(path).casefold()]


def _record_near(path: Path, case: str) -> CaseRecord | None:
    """One mask that was given alone may be scored under another id than its own."""
    records = (read_record(record_path(path.parent, name)) for name in (case, stem(path)))
    return next(filter(None, records), None)
