"""Images that are not NIfTI files, each presented to the reader as a NIfTI header and voxels.

NRRD and MetaImage files are read through SimpleITK, and MGZ and Analyze through nibabel.
"""

import math
import os
import re
import zlib
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.spatialimages import SpatialImage

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.extras import require_extra
from glioseg.transforms.core.geometry import LPS_TO_RAS

ITK_SUFFIXES = (".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
NIBABEL_SUFFIXES = (".mgz", ".mgh", ".hdr", ".hdr.gz")
MAX_EXTRA_BYTES = 2**26  # header extensions, or padding after the voxels

_MAX_TEXT_BYTES = 2**20  # of an NRRD or MetaImage header
_END_OF_TEXT = re.compile(rb"ElementDataFile *=.*\n|\A(?s:NRRD.*?)\n\r?\n")


class Opened(NamedTuple):
    """An image whose voxels have not been read yet."""

    header: nib.Nifti1Header
    read_voxels: Callable[[], np.ndarray]  # (X, Y, Z, ...), or flat in NIfTI's order


def open_in_memory(image: Any) -> Opened:
    """Present a nibabel or SimpleITK image, a MetaTensor, or `(array, affine)`."""
    if isinstance(image, nib.Nifti1Pair):
        image.update_header()
        return Opened(image.header, lambda: np.asanyarray(image.dataobj))
    if isinstance(image, SpatialImage):
        affine = image.header.get_best_affine() if image.affine is None else image.affine
        header = _header(image.shape, image.get_data_dtype(), affine)
        return Opened(header, lambda: np.asanyarray(image.dataobj))
    if hasattr(image, "GetDirection"):
        return _from_itk(image, lambda: image)
    voxels, affine = _array_and_affine(image)
    return Opened(_header(voxels.shape, voxels.dtype, affine), lambda: voxels)


def _array_and_affine(image: Any) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(image, "meta") and hasattr(image, "affine"):  # a MetaTensor, without importing it
        voxels, affine = _numbers(image), _numbers(image.affine)
        if voxels.ndim == 4 and voxels.shape[0] < voxels.shape[3]:
            voxels = np.moveaxis(voxels, 0, 3)  # MONAI puts channels first
        if affine.shape == (4, 4) and str(image.meta.get("space")).endswith("LPS"):
            affine = LPS_TO_RAS @ affine
    elif isinstance(image, tuple | list) and len(image) == 2:
        voxels, affine = map(_numbers, image)
    else:
        voxels = affine = np.empty(0)
    if voxels.ndim < 3 or affine.shape != (4, 4):
        raise InputError(
            f"is a {type(image).__name__}, not a volume with its place in space. Give a path, a "
            "nibabel or SimpleITK image, a MetaTensor, or (array, affine) with a 4x4 affine."
        )
    return voxels, affine


def _numbers(values: Any) -> np.ndarray:
    """Return an array or a tensor in a type that NIfTI has; anything else is empty."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.float() if values.element_size() == 2 else values).numpy()
    array = np.asarray(values)
    if array.dtype.kind not in "buifc":
        return np.empty(0)
    return array.astype(
        {"bool": "u1", "float16": "f4"}.get(array.dtype.name, array.dtype), copy=False
    )


def open_file(path: Path) -> Opened:
    """Present a file whose name has one of ITK_SUFFIXES or NIBABEL_SUFFIXES."""
    name = path.name.lower()
    if name.endswith(ITK_SUFFIXES):
        return _open_with_itk(path)
    image = nib.load(path)
    if not isinstance(image, SpatialImage):
        raise ValueError("it holds no volume")
    header, read_voxels = open_in_memory(image)
    if not voxel_file(path).name.lower().endswith((".mgz", ".gz")):
        return Opened(header, read_voxels)

    def read_verified() -> np.ndarray:
        with igzip.open(voxel_file(path)) as stream:
            read_to_end(stream.read, bytes_of(header) + MAX_EXTRA_BYTES)
        return read_voxels()

    return Opened(header, read_verified)


def read_to_end(read: Callable[[int], bytes], most_bytes: int) -> None:
    """Read a stream's rest: only a read that reaches the end of gzip data verifies its checksum."""
    while block := read(2**16):
        if (most_bytes := most_bytes - len(block)) < 0:
            raise ValueError(f"over {MAX_EXTRA_BYTES:,} bytes follow its last voxel")


def voxel_file(path: Path) -> Path:
    """Return the file that holds an image's voxels: the image's own, unless that is a header."""
    name = path.name.lower()
    if name.endswith((".hdr", ".hdr.gz")):
        return path.with_name(path.name.replace(".hdr", ".img").replace(".HDR", ".IMG"))
    if name.endswith((".mhd", ".nhdr")) and path.is_file():
        named = re.search(rb"(?m)^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", header_text(path))
        if named and named[1] != b"LOCAL":
            return path.parent / os.fsdecode(named[1])
    return path


def lacks_orientation(path: Path) -> bool:
    """Tell whether a file is in the Analyze format, which doesn't say which side is left."""
    if path.suffix.lower() != ".hdr" or path.with_suffix(".mat").exists():
        return False
    with path.open("rb") as stream:
        return not nib.Nifti1Header.may_contain_header(stream.read(348))


def header_text(path: Path) -> bytes:
    """Return the text at the top of an NRRD or MetaImage file."""
    with path.open("rb") as stream:
        top = stream.read(_MAX_TEXT_BYTES)
    return top[: end.end()] if (end := _END_OF_TEXT.search(top)) else top


def _open_with_itk(path: Path) -> Opened:
    if not find_spec("SimpleITK"):
        require_extra("scanner", "is an NRRD or MetaImage file")
    import SimpleITK as sitk

    text = header_text(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if text.startswith(b"NRRD") else "MetaImageIO")
    reader.SetFileName(os.fsencode(path).decode())  # it takes UTF-8, whatever the locale

    def checked(step: Callable[[], Any]) -> Any:
        try:
            return step()
        except RuntimeError as error:
            raise ValueError(str(error).strip().splitlines()[-1]) from None

    def read() -> Any:
        if re.search(rb"(?mi)^(CompressedData *= *True|encoding: *gz)", text):
            start = len(text) if voxel_file(path) == path else 0
            _verify_inflation(voxel_file(path), start, bytes_of(opened.header))
        return checked(reader.Execute)

    checked(reader.ReadImageInformation)
    opened = _from_itk(reader, read)
    return opened


def _verify_inflation(path: Path, start: int, voxel_bytes: int) -> None:
    """Check the checksum of compressed voxels, as SimpleITK doesn't."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # zlib's wrapper or gzip's
    with path.open("rb") as stream:
        stream.seek(start)

        def inflate(count: int) -> bytes:
            while not inflater.eof:
                packed = inflater.unconsumed_tail or stream.read(count)
                if block := inflater.decompress(packed, count):
                    return block
                if not packed and not inflater.eof:
                    raise ValueError("it ends before its last voxel")
            return b""

        read_to_end(inflate, voxel_bytes + MAX_EXTRA_BYTES)


def _from_itk(facts: Any, read: Callable[[], Any]) -> Opened:
    """Present the image that `read` gives; `facts` is that image, or a reader of its file."""
    import SimpleITK as sitk

    axes, kept = facts.GetDimension(), min(facts.GetDimension(), 3)
    affine = np.eye(4)
    steps = np.reshape(facts.GetDirection(), (axes, axes)) * facts.GetSpacing()
    affine[:kept, :kept], affine[:kept, 3] = steps[:kept, :kept], facts.GetOrigin()[:kept]
    in_memory = isinstance(facts, sitk.Image)
    layers = facts.GetNumberOfComponentsPerPixel() if in_memory else facts.GetNumberOfComponents()
    shape = (*facts.GetSize(), *[1] * (3 - kept), layers)
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], facts.GetPixelID())).dtype

    def read_voxels() -> np.ndarray:
        return np.moveaxis(sitk.GetArrayFromImage(read()).reshape(*shape[-2::-1], -1), -1, 0).T

    return Opened(_header(shape, dtype, LPS_TO_RAS @ affine), read_voxels)


def _header(shape: tuple[int, ...], dtype: np.dtype, affine: np.ndarray) -> nib.Nifti1Header:
    header = nib.Nifti2Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype.newbyteorder("="))
    header.set_sform(affine, "scanner")
    return header


def bytes_of(header: nib.Nifti1Header) -> int:
    """Return the size of the voxels that a header declares."""
    return math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize
