"""The one NIfTI reader. It checks sizes before it takes memory, and checksums after."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.spatialimages import HeaderDataError

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume

Source: TypeAlias = str | PathLike[str] | nib.Nifti1Image

SUFFIXES = (
    ".nii.gz",
    ".nii",
    ".seg.nrrd",
    ".nrrd",
    ".nhdr",
    ".mha",
    ".mhd",
    ".mgz",
    ".mgh",
    ".hdr",
)
MAX_VOXELS = 2**30  # eight times 512x512x512
MAX_EXTRA_BYTES = 2**26  # header extensions, or padding after the voxels
MAX_EXTENT_MM = 1000
MIN_SPACING_MM = 0.02
_MAX_GZIP_RATIO = 1032
_InflateError: Any = isal_zlib.error  # its stub has the wrong type


@dataclass(frozen=True, eq=False)
class Header:
    """A file's grid, its number of volumes, and its two NIfTI transforms with their codes."""

    grid: Grid
    volumes: int
    forms: np.ndarray  # (2, 4, 4): from world space to the sform's space and to the qform's
    form_codes: np.ndarray  # (2,)


def is_nifti(name: str) -> bool:
    return name.lower().endswith((".nii", ".nii.gz"))


def is_image(name: str) -> bool:
    """Tell whether a file's name ends as those of a format that `read_volume` takes."""
    return name.lower().endswith(SUFFIXES)


def stem(path: Path) -> str:
    """Return an image file's name without the ending that gives its format."""
    name = path.name.lower()
    return path.name[: -len(next((end for end in SUFFIXES if name.endswith(end)), "")) or None]


def source_name(source: Source) -> str:
    if isinstance(source, nib.Nifti1Image):
        return source.get_filename() or "the image in memory"
    return str(source)


def read_header(source: Source) -> Header:
    with _opened(source) as (header, _):
        return _described(header)


def read_volume(source: Source) -> tuple[Volume, Header]:
    """Return (C, X, Y, Z) voxels, scaled as the header asks but otherwise of the stored type."""
    with _opened(source) as (raw, stream):
        header = _described(raw)
        voxels = np.asanyarray(source.dataobj) if stream is None else _read_voxels(raw, stream)  # type: ignore[union-attr]
    voxels = voxels.reshape((*header.grid.shape, header.volumes), order="F")
    return Volume(np.moveaxis(voxels, 3, 0), header.grid.affine), header


def as_nifti(volume: Volume, forms: np.ndarray, form_codes: np.ndarray) -> nib.Nifti1Image:
    """Build an image with a header's two transforms, so it overlays that scan in any viewer."""
    voxels = volume.voxels if volume.voxels.ndim == 3 else np.moveaxis(volume.voxels, 0, 3)
    image = nib.Nifti1Image(voxels, volume.affine)
    image.set_qform(forms[1] @ volume.affine, int(form_codes[1]))
    image.set_sform(forms[0] @ volume.affine, int(form_codes[0] if form_codes.any() else 2))
    image.header.set_xyzt_units("mm")
    return image


def gzipped(image: nib.Nifti1Image) -> bytes:
    return igzip.compress(image.to_bytes(), compresslevel=1, mtime=0)


@contextmanager
def _opened(source: Source) -> Iterator[tuple[nib.Nifti1Header, BufferedIOBase | None]]:
    """Yield the header and the stream behind it; whatever goes wrong then names the file."""
    try:
        if isinstance(source, nib.Nifti1Image):
            source.update_header()
            yield source.header, None
            return
        path = Path(source)
        compressed = path.suffix.lower() == ".gz"
        with igzip.open(path) if compressed else path.open("rb") as stream:
            header = _parse_header(stream)
            _check_size(header, path.stat().st_size * (_MAX_GZIP_RATIO if compressed else 1))
            yield header, stream
    except InputError as error:
        raise InputError(f"{source_name(source)} {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{source} can't be opened: {error.strerror}.") from None
    except (OSError, EOFError, ValueError, KeyError, HeaderDataError, _InflateError) as error:
        raise InputError(
            f"{source_name(source)} is truncated or corrupt ({error}). Copy or convert it again."
        ) from None


def _parse_header(stream: BufferedIOBase) -> nib.Nifti1Header:
    block = stream.read(nib.Nifti1Header.sizeof_hdr)
    if nib.Nifti1Header.may_contain_header(block):
        return nib.Nifti1Header(block)
    block += stream.read(nib.Nifti2Header.sizeof_hdr - len(block))
    if nib.Nifti2Header.may_contain_header(block):
        return nib.Nifti2Header(block)
    raise ValueError("it has no NIfTI header")


def _check_size(header: nib.Nifti1Header, capacity_bytes: int) -> None:
    shape, offset = header.get_data_shape(), header.get_data_offset()
    if math.prod(shape) > MAX_VOXELS or offset > MAX_EXTRA_BYTES:
        raise InputError(
            f"declares {'x'.join(map(str, shape))} voxels after {offset} header bytes. The limits "
            f"are {MAX_VOXELS:,} voxels and {MAX_EXTRA_BYTES:,} bytes. Crop or downsample it."
        )
    if offset + math.prod(shape) * header.get_data_dtype().itemsize > capacity_bytes:
        raise ValueError("the file is too small for the voxels that its header declares")


def _described(header: nib.Nifti1Header) -> Header:
    shape = (*header.get_data_shape(), 1, 1)
    if min(shape) < 1 or sum(count > 1 for count in shape[3:]) > 1:
        raise InputError(f"has the shape {shape[:-2]}; a scan has three axes, or four if stacked.")
    if header.get_data_dtype().kind not in "uif":
        raise InputError("holds colour or complex voxels. Save the magnitude image instead.")
    grid = Grid(shape[:3], header.get_best_affine())
    usable = np.isfinite(grid.affine).all() and grid.voxel_mm3 > MIN_SPACING_MM**3
    if not usable or grid.extent_mm.max() > MAX_EXTENT_MM:
        raise InputError(f"declares {grid}, which is no head. Repair its affine (in millimetres).")
    stored = [header.get_sform(coded=True), header.get_qform(coded=True)]
    forms = [form @ np.linalg.inv(grid.affine) if code else np.eye(4) for form, code in stored]
    codes = np.array([code for _, code in stored])
    return Header(grid, math.prod(shape[3:]), np.stack(forms), codes)


def _read_voxels(header: nib.Nifti1Header, stream: BufferedIOBase) -> np.ndarray:
    stream.read(max(header.get_data_offset(), header.single_vox_offset) - header.sizeof_hdr)
    voxels = np.empty(math.prod(header.get_data_shape()), header.get_data_dtype())
    if stream.readinto(voxels.view(np.uint8).data) < voxels.nbytes:
        raise ValueError("it ends before its last voxel")
    # Only a read that reaches the end of a gzip stream verifies its checksum.
    padding = 0
    while block := stream.read(2**16):
        padding += len(block)
        if padding > MAX_EXTRA_BYTES:
            raise ValueError(f"over {MAX_EXTRA_BYTES:,} bytes follow its last voxel")
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope, intercept) == (1, 0):
        return voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    return voxels.astype(np.float32) * np.float32(slope) + np.float32(intercept)
