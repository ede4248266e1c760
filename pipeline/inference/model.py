"""A trained model, and what it makes of one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn

from glioseg.pipeline.bundle.folders import WEIGHTS, read_provenance
from glioseg.pipeline.bundle.weights import trained_network
from glioseg.pipeline.files import file_digest
from glioseg.transforms.core.labels import REGION_DEPTHS, LabelScheme, parse_scheme
from glioseg.transforms.tensors import plain, to_nifti, to_volume

DOUBTFUL = 0.1  # docs/scoring.md gives the flag's record on the validation patients


@dataclass(frozen=True)
class Segmentation:
    """One case's result.

    Attributes:
        mask: uint8 labels on the grid of the input.
        scheme: what those labels mean.
        volumes_ml: by region (WT, TC, ET); empty for a mask of one slice.
        tumour_slices: the axial slices with tumour, numbered from 0 along the mask's own axis.
        sequences: those that were used.
        notes: what was done to the scans first, and which DICOM series they are.
        doubt: from 0 to 1; None if the model gives none.
        probabilities: (X, Y, Z, region) in the order TC, WT, ET, if they were asked for.
    """

    mask: nib.Nifti1Image
    scheme: LabelScheme
    volumes_ml: dict[str, float]
    tumour_slices: list[int]
    sequences: tuple[str, ...]
    warnings: list[str]
    notes: list[str]
    doubt: float | None = None
    probabilities: nib.Nifti1Image | None = None

    @property
    def tumour_detected(self) -> bool:
        return bool(self.tumour_slices)


@dataclass(frozen=True)
class Model:
    """The parts of an inference config that turn a preprocessed case into a Segmentation.

    Attributes:
        roots: the folders that the weights come from; several make an ensemble.
        covers: `volume`, or `slice` if the mask is one slice thick.
    """

    network_def: nn.Module
    sequences: Sequence[str]
    inferer: Inferer
    postprocessing: Compose
    device: torch.device
    roots: Sequence[str]
    covers: str = "volume"

    @cached_property
    def network(self) -> nn.Module:
        """Load the weights on first use: MONAI's checks build a config's parts without any."""
        first, *others = self.roots
        return trained_network(self.network_def, first, self.sequences, self.device, others)

    @cached_property
    def description(self) -> dict[str, Any]:
        """Return the weights' hashes, and the patients that they were trained and chosen on."""
        records = [read_provenance(root) for root in self.roots]
        return {
            "bundle": records[0]["bundle"],
            "covers": self.covers,
            "weights_sha256": [file_digest(Path(root) / WEIGHTS) for root in self.roots],
            **{
                use: sorted({patient for record in records for patient in record[use]})
                for use in ("trained_on", "chosen_on")
            },
        }

    def segment(self, data: Mapping[str, Any]) -> Segmentation:
        logits = self.inferer(plain(data["image"])[None].to(self.device), self.network)
        data = self.postprocessing({**data, "pred": logits[0]})
        scheme, mask = parse_scheme(data["pred_scheme"]), to_volume(data["pred"])
        axial = int(nib.io_orientation(mask.affine)[:, 0].argmax())
        slices = np.flatnonzero(mask.voxels[0].any(axis=tuple({0, 1, 2} - {axial}))).tolist()
        volumes_ml = {}
        if self.covers == "volume":
            depths, voxel_ml = scheme.to_depths(mask.voxels[0]), mask.grid.voxel_mm3 / 1000
            for region, depth in REGION_DEPTHS.items():
                volumes_ml[region] = round(int(np.count_nonzero(depths >= depth)) * voxel_ml, 3)
        return Segmentation(
            to_nifti(data["pred"]),
            scheme,
            volumes_ml,
            slices,
            tuple(data["sequences_used"].split()),
            self._warnings(data, found=bool(slices)),
            data["notes"].splitlines(),
            data.get("doubt"),
            to_nifti(data["probabilities"]) if "probabilities" in data else None,
        )

    def _warnings(self, data: Mapping[str, Any], found: bool) -> list[str]:
        used, is_volume = set(data["sequences_used"].split()), self.covers == "volume"
        checks = {
            "Without T1ce, core and enhancing tumour are unreliable.": is_volume
            and "t1ce" not in used,
            "Without FLAIR or T2, the whole tumour is unreliable.": is_volume
            and not used & {"flair", "t2"},
            f"No tumour was found in the {self.covers}.": not found,
            "Doubtful: check this mask by eye.": data.get("doubt", 0) >= DOUBTFUL,
            "The model was trained on this patient.": data.get("patient")
            in self.description["trained_on"],
        }
        return [text for text, holds in checks.items() if holds]
