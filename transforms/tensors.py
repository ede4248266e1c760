"""Between MONAI's MetaTensors and the plain volumes of `transforms.core`.

A tensor's `affine` places it in the world. Its `original_affine` and `spatial_shape`, as MONAI's
own loader sets them, are the native grid: the one on which the mask is wanted.
"""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor
from monai.data.utils import to_affine_nd

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume
from glioseg.transforms.core.nifti import Header, as_nifti


def plain(tensor: torch.Tensor) -> torch.Tensor:
    """Drop the metadata, which makes every operation slower."""
    return tensor.as_tensor() if isinstance(tensor, MetaTensor) else torch.as_tensor(tensor)


def like(values: torch.Tensor | np.ndarray, model: Any) -> torch.Tensor:
    """Return values on another tensor's device, with its metadata and history if it has any."""
    if isinstance(values, np.ndarray):
        values = torch.from_numpy(values.copy("K") if min(values.strides) < 0 else values)
    values = plain(values).to(getattr(model, "device", "cpu"))
    if not isinstance(model, MetaTensor):
        return values
    result = MetaTensor(values, meta=dict(model.meta), applied_operations=[])
    result.applied_operations, result.is_batch = list(model.applied_operations), model.is_batch
    return result


def to_volume(tensor: torch.Tensor) -> Volume:
    """Return a (C, X, Y, Z) MetaTensor as a volume; (C, X, Y) becomes one slice thick."""
    grid = grid_of(tensor)
    return Volume(plain(tensor).numpy(force=True).reshape(-1, *grid.shape), grid.affine)


def grid_of(tensor: torch.Tensor) -> Grid:
    """Return the grid of a (C, X, Y, Z) or (C, X, Y) MetaTensor."""
    if not isinstance(tensor, MetaTensor) or tensor.ndim not in (3, 4):
        raise InputError(
            f"Expected a (C, X, Y, Z) MetaTensor, not a {type(tensor).__name__} of shape "
            f"{tuple(tensor.shape)}. Load it with LoadImageSequencesd, or with LoadImaged and "
            "ensure_channel_first=True."
        )
    return grid_from(tensor.shape[1:], tensor.affine)


def grid_from(shape: Any, affine: Any) -> Grid:
    """Return a grid from a 2D or 3D shape and affine, as arrays or as collated tensors."""
    counts = (*(int(count) for count in shape), 1)[:3]
    return Grid(counts, to_affine_nd(3, torch.as_tensor(affine).numpy(force=True)))


def to_tensor(voxels: np.ndarray, affine: np.ndarray, meta: Mapping[str, Any]) -> MetaTensor:
    """Return (C, ...) voxels as a MetaTensor on the CPU, with this affine in place of meta's."""
    return MetaTensor(like(voxels, None), meta={**meta, "affine": torch.tensor(affine)})


def native_meta(grid: Grid) -> dict[str, np.ndarray]:
    """Return the metadata that record a native grid."""
    return {"spatial_shape": np.array(grid.shape), "original_affine": grid.affine}


def has_native_grid(tensor: torch.Tensor) -> bool:
    """Tell whether a tensor's metadata come from a loaded image."""
    return {"spatial_shape", "original_affine"} <= getattr(tensor, "meta", {}).keys()


def native_grid(tensor: MetaTensor) -> Grid:
    """Return a tensor's native grid, or its own where it records none."""
    if not has_native_grid(tensor):
        return grid_of(tensor)
    return grid_from(tensor.meta["spatial_shape"], tensor.meta["original_affine"])


def header_of(tensor: MetaTensor, grid: Grid) -> Header:
    """Return a header for a grid, with the NIfTI transforms of the file that the tensor is from."""
    forms = np.asarray(tensor.meta.get("forms", [np.eye(4)] * 2))
    return Header(grid, 1, forms, np.asarray(tensor.meta.get("form_codes", [2, 2])))


def to_nifti(tensor: MetaTensor) -> nib.Nifti1Image:
    """Turn the (C, X, Y, Z) output of `RestoreMaskd` into an image; 3D if it has one channel."""
    volume = to_volume(tensor)
    header = header_of(tensor, volume.grid)
    voxels = volume.voxels[0] if len(tensor) == 1 else volume.voxels
    return as_nifti(Volume(voxels, volume.affine), header.forms, header.form_codes)
