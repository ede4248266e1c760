"""What a model makes of one case. Nothing here needs torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import nibabel as nib
import numpy as np

from glioseg.pipeline.cases.patients import patient_key, patient_keys
from glioseg.pipeline.inference.origin import Origin
from glioseg.pipeline.measuring.views import dropped_marks
from glioseg.pipeline.reports.brains import without_faces
from glioseg.pipeline.reports.notebook import picture_html
from glioseg.pipeline.reports.view import CaseView, ShownMask
from glioseg.transforms.core.cleanup import Dropped, dropped_warnings
from glioseg.transforms.core.doubt import case_doubt, doubt_warnings
from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.core.labels import REGION_DEPTHS, LabelScheme
from glioseg.transforms.core.nifti import as_nifti
from glioseg.transforms.core.scans import Scans
from glioseg.transforms.core.sequences import SEQUENCES
from glioseg.transforms.scanner import mask_warnings

Item = Mapping[str, Any]


@dataclass(frozen=True)
class Segmentation:
    """One case's result. A notebook shows it as a picture.

    Attributes:
        case: its id; empty for images in memory.
        mask: uint8 labels on the grid of the input.
        scheme: what those labels mean.
        depths: the same mask as 1 in oedema, 2 in necrosis and 3 in enhancing tumour.
        volumes_ml: by region (WT, TC, ET); empty for a mask of one slice.
        tumour_slices: the axial slices with tumour, numbered from 0 along the mask's own axis.
        sequences: those that were used.
        warnings: reasons to distrust the mask, in whole sentences.
        notes: what was done to the scans first, and which DICOM series they are.
        region_doubt: the Dice that each region is expected to lose; empty if the model gives none.
        dropped: the candidates that the clean-up took out of the mask.
        probabilities: (X, Y, Z, region) in the order TC, WT, ET, if they were asked for.
        scans: the case's scans, aligned and stripped.
        scans_prepared: False if a user's own preprocessing or loader kept those from us. `scans`
            then holds the network's input.
    """

    case: str
    mask: nib.Nifti1Image = field(repr=False)
    scheme: LabelScheme
    depths: Volume = field(repr=False)
    volumes_ml: dict[str, float]
    tumour_slices: list[int] = field(repr=False)
    sequences: tuple[str, ...]
    warnings: list[str]
    notes: list[str]
    region_doubt: dict[str, float]
    dropped: list[Dropped] = field(repr=False)
    probabilities: nib.Nifti1Image | None = field(repr=False)
    scans: Scans = field(repr=False)
    scans_prepared: bool = field(repr=False)

    @property
    def tumour_detected(self) -> bool:
        """Tell whether the mask has any tumour."""
        return bool(self.tumour_slices)

    @property
    def doubt(self) -> float | None:
        """Return the mean of `region_doubt`, from 0 to 1, or None if the model gives none."""
        return case_doubt(self.region_doubt) if self.region_doubt else None

    def shown_scans(self) -> tuple[dict[str, Volume], list[str]]:
        """Return the scans with no face in them, and sentences on whatever was left out."""
        safe = self.scans_prepared and self.scans.brain_only
        return (self.scans.volumes, []) if safe else without_faces(self.scans.volumes)

    def _repr_html_(self) -> str:
        (scans, notes), regions = self.shown_scans(), self.scheme.regions
        mask = ShownMask("Mask", self.depths, list(dropped_marks(self.dropped)))
        return picture_html(CaseView(self.case, scans, [mask], None, regions, self.warnings, notes))


class Model(Protocol):
    """A trained model. Its two steps are apart, so that one case is read while another runs."""

    @property
    def origin(self) -> Origin:
        """Return where its weights come from."""

    def prepare(self, item: Item) -> Any:
        """Read and preprocess a case."""

    def segment(self, item: Item, prepared: Any) -> Segmentation:
        """Return the result for what `prepare` gave."""


@dataclass(frozen=True)
class Prediction:
    """What postprocessing gives: (X, Y, Z) labels, and (R, X, Y, Z) probabilities on their grid."""

    labels: Volume
    scheme: LabelScheme
    region_doubt: dict[str, float]
    dropped: list[Dropped]
    probabilities: Volume | None


def segmentation(
    item: Item, scans: Scans, prediction: Prediction, origin: Origin, scans_prepared: bool = True
) -> Segmentation:
    """Measure a case's prediction, and gather every warning about it."""
    labels, scheme, header = prediction.labels, prediction.scheme, scans.header
    depths = Volume(scheme.to_depths(labels.voxels), labels.affine)
    box = bounding_box(depths.voxels) or (slice(0, 0),) * 3
    tumour, axial = depths.voxels[box], int(nib.io_orientation(labels.affine)[:, 0].argmax())
    slices = np.flatnonzero(tumour.any(axis=tuple({0, 1, 2} - {axial}))) + box[axial].start
    is_volume, voxel_ml = 1 not in labels.grid.shape, labels.grid.voxel_mm3 / 1000
    volumes_ml = {
        region: round(int(np.count_nonzero(tumour >= REGION_DEPTHS[region])) * voxel_ml, 3)
        for region in (scheme.regions if is_volume else ())
    }
    warnings = [
        *scans.warnings,
        *(_volume_warnings(scans, depths.cropped(box)) if is_volume else ()),
        *[f"No tumour was found in the {'volume' if is_volume else 'slice'}."] * (not tumour.size),
        *doubt_warnings(prediction.region_doubt),
        *dropped_warnings(prediction.dropped),
        *_origin_warnings(item, origin),
    ]
    probabilities = prediction.probabilities
    return Segmentation(
        case=item.get("case", ""),
        mask=as_nifti(labels, header.forms, header.form_codes),
        scheme=scheme,
        depths=depths,
        volumes_ml=volumes_ml,
        tumour_slices=slices.tolist(),
        sequences=tuple(name for name in SEQUENCES if name in scans.volumes),
        warnings=list(dict.fromkeys(warnings)),
        notes=scans.notes,
        region_doubt=prediction.region_doubt,
        dropped=prediction.dropped,
        probabilities=probabilities and as_nifti(probabilities, header.forms, header.form_codes),
        scans=scans,
        scans_prepared=scans_prepared,
    )


def _volume_warnings(scans: Scans, tumour: Volume) -> list[str]:
    warnings = mask_warnings(scans, tumour) if tumour.voxels.size else []
    if "t1ce" not in scans.volumes:
        warnings.append("Without T1ce, core and enhancing tumour are unreliable.")
    if not {"flair", "t2"} & set(scans.volumes):
        warnings.append("Without FLAIR or T2, the whole tumour is unreliable.")
    elif "flair" not in scans.volumes:
        warnings.append("Without FLAIR, the edge of the whole tumour is less reliable.")
    return warnings


def _origin_warnings(item: Item, origin: Origin) -> list[str]:
    seen = "patient" in item and patient_key(item["patient"]) in patient_keys(origin["trained_on"])
    return [*origin["warnings"], *["The model was trained on this patient."] * seen]
