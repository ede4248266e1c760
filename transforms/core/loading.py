"""From a dataset's item to its scans, the network's channels and the mask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Grid, Volume, bounding_box
from glioseg.transforms.core.labels import LabelScheme
from glioseg.transforms.core.mask_files import read_mask
from glioseg.transforms.core.nifti import Source, source_name, stem
from glioseg.transforms.core.scans import (
    Scans,
    read_scans,
    require_mask_on_a_scan,
    require_overlap,
    require_sequences,
    stack,
)
from glioseg.transforms.core.sequences import SEQUENCES, parse_sequence, sequence_in

Item = Mapping[Any, Any]


def named_sources(
    item: Item, sequences: Sequence[str], key: Any = "image"
) -> tuple[list[Source], list[str]]:
    """Return an item's scans, and the name of each sequence in them.

    Args:
        item: as `LoadImageSequencesd` takes it.
        sequences: the model's, which name a full list of files in order if nothing else does.
        key: where the item holds a list of scans, or one file that stacks them.
    """
    if key not in item:
        names = [name for name in SEQUENCES if item.get(name) is not None]
        return [item[name] for name in names], names
    sources = listed(item[key])
    if named := item.get("sequences"):  # MONAI Label's options are text
        is_text = isinstance(named, str)
        return sources, [parse_sequence(n) for n in named.split(",")] if is_text else list(named)
    spelled = [sequence_in(stem(Path(source_name(source)))) or "" for source in sources]
    if all(spelled) and len(set(spelled)) == len(spelled):
        return sources, spelled
    agree = all(name in ("", own) for name, own in zip(spelled, sequences, strict=False))
    if len(sources) == len(sequences) and agree:
        return sources, list(sequences)
    raise InputError(
        f"Can't tell the sequences of {', '.join(map(source_name, sources))}. "
        "Name them, in order, under the item's `sequences` key."
    )


def load_scans(
    item: Item,
    sequences: Sequence[str],
    allow_missing: bool = False,
    prepare: Callable[[Scans], Scans] | None = None,
    key: Any = "image",
) -> Scans:
    """Read and check an item's scans. The item's own notes and warnings come first in theirs.

    Args:
        item, key: as for `named_sources`.
        sequences: those that are wanted; the item's others are not read.
        allow_missing: whether any one of them is enough.
        prepare: a step that follows reading, while each sequence is on its own grid.
    """
    sources, names = named_sources(item, sequences, key)
    require_sequences(names, sequences, allow_missing)
    scans = read_scans(sources, names, sequences)
    if prepare:
        scans = prepare(scans)
    require_overlap(scans)
    return replace(
        scans,
        notes=[*item.get("notes", "").splitlines(), *scans.notes],
        warnings=[*item.get("warnings", "").splitlines(), *scans.warnings],
    )


def cropped_scans(scans: Scans) -> Scans:
    """Return the scans without most of the zeros around them, which are two thirds of a file."""
    grid = scans.foreground_grid
    parts = {k: v.cropped(v.grid.box_around(grid, margin=2)) for k, v in scans.volumes.items()}
    copies = {name: Volume(part.voxels.copy("F"), part.affine) for name, part in parts.items()}
    return replace(scans, volumes=copies)


def stacked_image(scans: Scans, sequences: Sequence[str], crop: bool = False) -> Volume:
    """Return (C, X, Y, Z) float32 with a channel for each sequence, of zeros if it is absent.

    Args:
        crop: stack only the box around the non-zero voxels, with its axes in RAS order.
    """
    grid = scans.foreground_grid.canonical() if crop else scans.reference.grid
    return Volume(stack(scans.volumes, sequences, grid), grid.affine)


def load_label(label: Source, scheme: LabelScheme, anchors: Sequence[Source], grid: Grid) -> Volume:
    """Return a mask's labels as (1, X, Y, Z) uint8 on a grid.

    Args:
        anchors: the scans on one of whose grids the mask must have been drawn.
    """
    mask = read_mask(label, scheme)
    if box := bounding_box(mask.voxels):  # an empty mask is right on any grid
        require_mask_on_a_scan(label, mask.grid, anchors)
    tumour = mask.cropped(box or (slice(0, 1),) * 3)
    labels = Volume(scheme.to_labels(tumour.voxels[None]), tumour.affine)
    return Volume(labels.on(grid, order=0), grid.affine)


def listed(value: Any) -> list[Any]:
    """Return a list or tuple as a list, and anything else as a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]
