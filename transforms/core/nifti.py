"""The one image reader. It checks sizes before it takes memory, and checksums after."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from os import PathLike
from pathlib import Path
from typing import Any, TypeGuard

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.spatialimages import HeaderDataError, SpatialImage
from nibabel.wrapstruct import WrapStructError

from glioseg.transforms.core import formats
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.formats import MAX_EXTRA_BYTES, Opened
from glioseg.transforms.core.geometry import Grid, Volume

# A path; a nibabel or SimpleITK image; a MetaTensor; or (array, affine).
type Source = str | PathLike[str] | SpatialImage | tuple[Any, Any] | Any

_FOREIGN_SUFFIXES = (*formats.ITK_SUFFIXES, *formats.NIBABEL_SUFFIXES)
SUFFIXES = (".nii.gz", ".nii", *_FOREIGN_SUFFIXES)
MAX_VOXELS = 2**30  # eight times 512x512x512
MAX_EXTENT_MM = 1000
MIN_SPACING_MM = 0.02
_MAX_GZIP_RATIO = 1032
_MM_PER_UNIT = {"meter": 1000.0, "mm": 1.0, "micron": 0.001}  # in the order of NIfTI's codes
_DAMAGE: tuple[Any, ...] = (
    *(OSError, EOFError, ValueError, KeyError, OverflowError, isal_zlib.error, zlib.error),
    *(HeaderDataError, ImageFileError, MGHError, WrapStructError),
)


@dataclass(frozen=True, eq=False)
class Header:
    """A file's grid, its number of volumes, and its two NIfTI transforms with their codes."""

    grid: Grid
    volumes: int
    forms: np.ndarray  # (2, 4, 4): from world space to the sform's space and to the qform's
    form_codes: np.ndarray  # (2,)


def is_image(name: str) -> bool:
    """Tell whether a file's name ends as those of a format that `read_volume` takes."""
    return name.lower().endswith(SUFFIXES)


def is_path(source: Source) -> TypeGuard[str | PathLike[str]]:
    """Tell whether a source is a file's path, and not an image in memory."""
    return isinstance(source, str | PathLike)


def stem(path: Path) -> str:
    """Return an image file's name without the ending that gives its format."""
    ending = next((end for end in SUFFIXES if path.name.lower().endswith(end)), "")
    return path.name[: len(path.name) - len(ending)]


def source_name(source: Source) -> str:
    """Return what messages call a source."""
    if is_path(source):
        return str(source)
    return (isinstance(source, SpatialImage) and source.get_filename()) or "the image in memory"


def read_header(source: Source) -> Header:
    """Return an image's geometry, in millimetres, without reading its voxels."""
    with _opened(source) as opened:
        return _described(opened.header)


def read_volume(source: Source) -> tuple[Volume, Header]:
    """Read a NIfTI, NRRD, MetaImage, MGZ or Analyze file, or take an image in memory.

    Returns:
        (C, X, Y, Z) voxels, scaled as the header asks but otherwise of the stored type; and the
        header. Whatever is wrong with the source is an InputError that names it.
    """
    with _opened(source) as opened:
        header = _described(opened.header)
        voxels = opened.read_voxels().reshape((*header.grid.shape, header.volumes), order="F")
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    return Volume(np.moveaxis(voxels, 3, 0), header.grid.affine), header


def as_nifti(volume: Volume, forms: np.ndarray, form_codes: np.ndarray) -> nib.Nifti1Image:
    """Build an image with a header's transforms and unit, so it overlays that scan anywhere."""
    voxels = volume.voxels if volume.voxels.ndim == 3 else np.moveaxis(volume.voxels, 0, 3)
    image = nib.Nifti1Image(voxels, volume.affine)
    image.set_qform(forms[1] @ volume.affine, int(form_codes[1]))
    image.set_sform(forms[0] @ volume.affine, int(form_codes[0] if form_codes.any() else 2))
    units_per_mm = float(forms[0][0, 0])
    units = (unit for unit, mm in _MM_PER_UNIT.items() if abs(units_per_mm * mm - 1) < 0.01)
    image.header.set_xyzt_units(next(units, "mm"))
    return image


def gzipped(image: nib.Nifti1Image) -> bytes:
    """Return the content of an image's .nii.gz file, which is the same on every call."""
    return igzip.compress(image.to_bytes(), compresslevel=1, mtime=0)


@contextmanager
def _opened(source: Source) -> Iterator[Opened]:
    """Yield an image whose size is within the limits; whatever goes wrong then names the file."""
    try:
        if not is_path(source):
            yield _within_limits(formats.open_in_memory(source), math.inf)
        elif (path := Path(source)).name.lower().endswith((*_FOREIGN_SUFFIXES, ".img")):
            path.open("rb").close()  # the libraries don't say why a file can't be opened
            capacity_bytes = formats.voxel_file(path).stat().st_size * _MAX_GZIP_RATIO
            yield _within_limits(formats.open_file(path), capacity_bytes)
        else:
            compressed = path.suffix.lower() == ".gz"
            with igzip.open(path) if compressed else path.open("rb") as stream:
                header = _parse_header(stream)
                capacity_bytes = path.stat().st_size * (_MAX_GZIP_RATIO if compressed else 1)
                opened = Opened(header, partial(_read_voxels, header, stream))
                yield _within_limits(opened, capacity_bytes - header.get_data_offset())
    except InputError as error:
        raise InputError(f"{source_name(source)} {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        name = error.filename or source_name(source)
        raise InputError(f"{name} can't be opened: {error.strerror or error}.") from None
    except _DAMAGE as error:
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


def _within_limits(opened: Opened, capacity_bytes: float) -> Opened:
    shape, offset = opened.header.get_data_shape(), opened.header.get_data_offset()
    if math.prod(shape) > MAX_VOXELS or offset > MAX_EXTRA_BYTES:
        raise InputError(
            f"declares {'x'.join(map(str, shape))} voxels after {offset} header bytes. The limits "
            f"are {MAX_VOXELS:,} voxels and {MAX_EXTRA_BYTES:,} bytes. Crop or downsample it."
        )
    if formats.bytes_of(opened.header) > capacity_bytes:
        raise ValueError("the file is too small for the voxels that its header declares")
    return opened


def _described(header: nib.Nifti1Header) -> Header:
    shape = (*header.get_data_shape(), 1, 1)
    if min(shape) < 1 or sum(count > 1 for count in shape[3:]) > 1:
        raise InputError(f"has the shape {shape[:-2]}; a scan has three axes, or four if stacked.")
    if header.get_data_dtype().kind not in "uif":
        raise InputError("holds colour or complex voxels. Save the magnitude image instead.")
    stored = _sound_forms(header)
    best = stored[min(stored)][0] if stored else header.get_best_affine()
    # Some tools declare metres over numbers that are millimetres, so those are tried next.
    declared_mm = dict(enumerate(_MM_PER_UNIT.values(), 1)).get(int(header["xyzt_units"]) % 8, 1)
    grids = {mm: Grid(shape[:3], np.diag([mm, mm, mm, 1]) @ best) for mm in (declared_mm, 1)}
    mm = next((mm for mm, grid in grids.items() if _could_be_a_head(grid)), None)
    if mm is None:
        raise InputError(
            f"declares {grids[declared_mm]}, which is no head. Repair its affine (in millimetres)."
        )
    forms, codes = np.stack([np.diag([1 / mm, 1 / mm, 1 / mm, 1])] * 2), np.zeros(2, int)
    for index, (form, code) in stored.items():
        forms[index], codes[index] = form @ np.linalg.inv(grids[mm].affine), code
    return Header(grids[mm], math.prod(shape[3:]), forms, codes)


def _sound_forms(header: nib.Nifti1Header) -> dict[int, tuple[np.ndarray, int]]:
    """Return the sform (0) and the qform (1) with their codes, but none that is unset or broken."""
    forms = {}
    for index, read in enumerate((header.get_sform, header.get_qform)):
        with suppress(ValueError, HeaderDataError), np.errstate(invalid="ignore"):
            form, code = read(coded=True)
            if code and np.isfinite(form).all() and np.linalg.det(form):
                forms[index] = form, code
    return forms


def _could_be_a_head(grid: Grid) -> bool:
    measurable = np.isfinite(grid.affine).all() and grid.voxel_mm3 > MIN_SPACING_MM**3
    return bool(measurable and grid.extent_mm.max() <= MAX_EXTENT_MM)


def _read_voxels(header: nib.Nifti1Header, stream: BufferedIOBase) -> np.ndarray:
    stream.read(max(header.get_data_offset(), header.single_vox_offset) - header.sizeof_hdr)
    voxels = np.empty(math.prod(header.get_data_shape()), header.get_data_dtype())
    if stream.readinto(voxels.view(np.uint8).data) < voxels.nbytes:
        raise ValueError("it ends before its last voxel")
    formats.read_to_end(stream.read, MAX_EXTRA_BYTES)
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope, intercept) == (1, 0):
        return voxels
    return voxels.astype(np.float32) * np.float32(slope) + np.float32(intercept)
