"""Between MetaTensors and volumes, and the grids that travel in a tensor's metadata.

Two grids travel: the `native` one, on which the mask is wanted, and the `view`, the field of view
that the network sees. They are plain arrays, so they survive MONAI's collation.
"""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Box, Grid, Volume, bounding_box
from glioseg.transforms.core.nifti import as_nifti


def plain(tensor: torch.Tensor) -> torch.Tensor:
    """Drop the metadata, which makes every operation slower."""
    return tensor.as_tensor() if isinstance(tensor, MetaTensor) else torch.as_tensor(tensor)


def to_volume(tensor: torch.Tensor) -> Volume:
    if not isinstance(tensor, MetaTensor) or tensor.ndim != 4:
        raise InputError(
            f"Expected a (C, X, Y, Z) MetaTensor, not a {type(tensor).__name__} of shape "
            f"{tuple(tensor.shape)}. Load it with LoadImageSequencesd, or with LoadImaged and "
            "ensure_channel_first=True."
        )
    return Volume(tensor.as_tensor().numpy(force=True), tensor.affine.numpy(force=True))


def box_above(values: torch.Tensor, threshold: float, margin: int = 0) -> Box | None:
    """Return the box of (X, Y, Z) values above a threshold, which is applied on their device."""
    return bounding_box((values > threshold).numpy(force=True), margin)


def to_tensor(voxels: np.ndarray, affine: np.ndarray, meta: Mapping[str, Any]) -> MetaTensor:
    if min(voxels.strides) < 0:  # torch has no flipped views
        voxels = voxels.copy(order="K")
    return MetaTensor(torch.from_numpy(voxels), meta={**meta, "affine": torch.tensor(affine)})


def grid_meta(**grids: Grid) -> dict[str, np.ndarray]:
    shapes = {f"{name}_shape": np.array(grid.shape) for name, grid in grids.items()}
    return shapes | {f"{name}_affine": grid.affine for name, grid in grids.items()}


def recorded_grid(tensor: MetaTensor, name: str) -> Grid:
    """Return the recorded `native` or `view` grid, or the tensor's own where none is."""
    if f"{name}_shape" not in tensor.meta:
        return to_volume(tensor).grid
    shape, affine = (torch.as_tensor(tensor.meta[f"{name}_{part}"]) for part in ("shape", "affine"))
    return Grid(tuple(shape.tolist()), affine.numpy(force=True))


def to_nifti(tensor: MetaTensor) -> nib.Nifti1Image:
    """Turn the (C, X, Y, Z) output of `RestoreMaskd` into an image; 3D if it has one channel."""
    volume = to_volume(tensor)
    forms = np.asarray(tensor.meta.get("forms", [np.eye(4)] * 2))
    form_codes = np.asarray(tensor.meta.get("form_codes", [2, 2]))
    voxels = volume.voxels[0] if len(tensor) == 1 else volume.voxels
    return as_nifti(Volume(voxels, volume.affine), forms, form_codes)
