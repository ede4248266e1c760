"""The files that one segmented case becomes, besides its mask."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from glioseg.pipeline.files import PROBABILITIES, RECORDS, absolute_path, file_digest
from glioseg.pipeline.inference.result import Segmentation
from glioseg.pipeline.inference.saved_scans import encode_scans, scan_name
from glioseg.pipeline.measuring.records import CaseRecord
from glioseg.pipeline.measuring.views import case_view
from glioseg.pipeline.reports.pictures import case_picture, review_picture
from glioseg.pipeline.reports.viewer import viewer_page, viewer_path
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.extras import require_extra
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.mask_files import read_mask
from glioseg.transforms.core.nifti import gzipped
from glioseg.transforms.core.scans import Scans, read_scans


@dataclass(frozen=True)
class Wanted:
    """What a run writes besides masks and tables. None of it changes a mask.

    Attributes:
        template: an image in whose space the scans are saved; it implies `save_scans`.
    """

    report: bool = True
    probabilities: bool = False
    save_scans: bool = False
    template: str | PathLike[str] | None = None

    @property
    def scans(self) -> bool:
        """Tell whether the scans are saved, in any space."""
        return self.save_scans or bool(self.template)

    @cached_property
    def template_scans(self) -> Scans | None:
        """Return the template as a case of one scan, or None. A bad file is an InputError."""
        if not self.template:
            return None
        require_extra("scanner", "A template was given")
        return read_scans([absolute_path(self.template)], ["t1"], ["t1"])

    @cached_property
    def template_digest(self) -> str:
        """Return the template's hash, which is empty without one."""
        return file_digest(absolute_path(self.template)) if self.template else ""

    def names(self, record: CaseRecord) -> set[str]:
        """Return the paths, inside the folder, that a finished case has besides its mask."""
        case = record.case
        names = {_seg_name(case)} & set(record.written)
        if self.probabilities:
            names.add(probabilities_name(case))
        if self.scans:
            names |= {scan_name(case, role) for role in (*record.sequences, "brainmask", "seg")}
            names |= {scan_name(case, name, ".tfm") for name in record.sequences}
        return names


def probabilities_name(case: str) -> str:
    """Return the path of a case's probabilities, inside the folder of masks."""
    return f"{PROBABILITIES}/{case}.nii.gz"


def _seg_name(case: str) -> str:
    return f"{case}.seg.dcm"


def drawing_paths(folder: Path, case: str) -> dict[str, Path]:
    """Return where a case's pictures and viewer go. They are drawn anew with each mask."""
    return {
        "picture": folder / RECORDS / f"{case}.webp",
        "review": folder / RECORDS / f"{case}.review",
        "viewer": viewer_path(folder, case),
    }


def encode_files(
    record: CaseRecord, result: Segmentation, labels: Volume, wanted: Wanted
) -> tuple[dict[str, bytes], list[str]]:
    """Return the wanted files by their paths in the folder, and any warnings about them.

    Args:
        labels: the (X, Y, Z) mask that counts: the model's, or its correction.
    """
    case, item, files, warnings = record.case, record.item, {}, []
    if result.probabilities:
        files[probabilities_name(case)] = gzipped(_in_bytes(result.probabilities))
    if "dicom" in item:
        from glioseg.pipeline.dicom.seg import encode_seg

        scheme = parse_scheme(record.label_scheme)
        depths = Volume(scheme.to_depths(labels.voxels), labels.affine)
        series = item["dicom"][item["sequences"].index(record.reference)]
        try:
            files[_seg_name(case)] = encode_seg(depths, series, binary=bool(scheme.tumour))
        except InputError as error:
            warnings.append(f"No DICOM SEG was written: {error}")
    if wanted.scans:
        if not result.scans_prepared:
            raise InputError("its scans can't be saved, as this model loads them in its own way.")
        saved = encode_scans(case, result.scans, labels, bool(record.edited), wanted.template_scans)
        files, warnings = files | saved.files, warnings + saved.warnings
    return files, warnings


def draw_case(
    record: CaseRecord, result: Segmentation, labels: Volume, item: Mapping[str, Any]
) -> dict[str, bytes]:
    """Return the bytes for `drawing_paths`. The item's own mask, if any, is shown as the truth."""
    truth, scheme = None, parse_scheme(record.label_scheme)
    if "label" in item and "label_scheme" in item:
        with suppress(InputError):  # a truth is not needed here, so a bad one fails nothing
            truth = read_mask(item["label"], parse_scheme(item["label_scheme"]))
    depths = Volume(scheme.to_depths(labels.voxels), labels.affine)
    errors = []
    if truth and record.covers == "volume":
        from glioseg.pipeline.scoring.lesions import lesion_marks  # it is slow to import

        errors = [m for m in lesion_marks(depths, truth, scheme.regions) if m.kind != "found"]
    view = case_view(record, depths, result.shown_scans(), truth, errors)
    drawings = {"picture": case_picture(view), "viewer": viewer_page(view)}
    if heads := dict(result.scans.review):
        brain = heads.pop("brain")
        drawings["review"] = review_picture(record.case, heads, brain)
    return drawings


def _in_bytes(probabilities: nib.Nifti1Image) -> nib.Nifti1Image:
    """Store probabilities in 255 steps, which readers scale back to 0..1."""
    steps = np.rint(np.asanyarray(probabilities.dataobj) * 255).astype(np.uint8)
    image = nib.Nifti1Image(steps, probabilities.affine, probabilities.header, dtype=np.uint8)
    image.header.set_slope_inter(1 / 255, 0)
    return image
