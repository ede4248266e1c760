"""Reading a mask: a map of labels, or the named segments of 3D Slicer's .seg.nrrd."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.formats import header_text
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import REGION_DEPTHS, TISSUE_DEPTHS, LabelScheme, tissue_named
from glioseg.transforms.core.nifti import Source, is_path, read_volume, source_name


def read_labels(source: Source, scheme: LabelScheme) -> Volume:
    """Read a mask as (X, Y, Z) uint8 values of a scheme; any other value is a SchemeError."""
    return _read(source, scheme, scheme.checked)


def read_mask(source: Source, scheme: LabelScheme) -> Volume:
    """Read a mask as (X, Y, Z) depths; a value outside the scheme is a SchemeError."""
    return _read(source, scheme, scheme.to_depths)


def _read(
    source: Source, scheme: LabelScheme, convert: Callable[[np.ndarray], np.ndarray]
) -> Volume:
    volume, header = read_volume(source)
    try:
        if is_path(source) and (segments := slicer_segments(Path(source))):
            return Volume(convert(_painted(volume.voxels, segments, scheme)), volume.affine)
        if header.volumes > 1:
            raise InputError(f"holds {header.volumes} volumes; a mask is one map of labels.")
        return Volume(convert(volume.voxels[0]), volume.affine)
    except InputError as error:
        raise type(error)(f"{source_name(source)} {error}") from None


class Segment(NamedTuple):
    """One segment of 3D Slicer's .seg.nrrd: its name, and its voxels' value in its layer."""

    name: str
    layer: int
    value: int


def slicer_segments(path: Path) -> list[Segment]:
    """Return the segments that an NRRD file's header lists; none for any other file."""
    if not path.name.lower().endswith((".nrrd", ".nhdr")):
        return []
    text = header_text(path).decode("latin-1")
    fields = dict(re.findall(r"(?m)^(Segment\d+_\w+):=(.*?)\r?$", text))
    keys = [key.removesuffix("Name") for key in fields if re.fullmatch(r"Segment\d+_Name", key)]

    def number(key: str, default: int) -> int:
        return int(fields[key]) if fields.get(key, "").isdecimal() else default

    # Before Slicer 4.11, each segment had a layer to itself.
    return [
        Segment(fields[f"{key}Name"], number(f"{key}Layer", n), number(f"{key}LabelValue", 1))
        for n, key in enumerate(keys)
    ]


def _painted(layers: np.ndarray, segments: list[Segment], scheme: LabelScheme) -> np.ndarray:
    """Flatten 3D Slicer's layers into one map of labels; inner tissues cover outer ones."""
    labels = np.zeros_like(layers[0], np.int32)
    values = {segment: _segment_value(segment, scheme) for segment in segments}
    depths = {
        value: TISSUE_DEPTHS[key] or len(TISSUE_DEPTHS) for value, key in scheme.values.items()
    }
    for segment in sorted(segments, key=lambda each: depths.get(values[each], 0)):
        if segment.layer >= len(layers):
            raise InputError(f"has no layer for its segment {segment.name!r}. Save it again.")
        labels[layers[segment.layer] == segment.value] = values[segment]
    return labels


def _segment_value(segment: Segment, scheme: LabelScheme) -> int:
    """Go by a segment's name, since Slicer gives out the stored values as it likes."""
    if numbered := re.fullmatch(r"(?:segment|label)?[ _]?(\d{1,3})", segment.name, re.IGNORECASE):
        return int(numbered[1])
    tissue = tissue_named(segment.name)
    if own := [value for value, key in scheme.values.items() if key == tissue]:
        return own[0]
    depths = {**TISSUE_DEPTHS, "core": REGION_DEPTHS["TC"], "background": 0}
    if tissue is None:
        raise InputError(
            f"has a segment {segment.name!r}, which names no tissue. In 3D Slicer, call it "
            "necrosis, oedema, enhancing or tumour, or remove it."
        )
    return int(scheme.to_labels(np.array(depths[tissue])))
