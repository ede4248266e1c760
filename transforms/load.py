"""Loading a case: its sequences by name, and its mask."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.transforms import Transform

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.core.labels import parse_scheme, read_mask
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
from glioseg.transforms.tensors import grid_meta, to_tensor


class LoadImageSequencesd(Transform):
    """Stack sequences by name into `image`, (C, X, Y, Z) float32, and load `label` if given.

    An item names its scans (paths or nibabel images) in one of three ways:

    - under their own keys: `{"flair": ..., "t1ce": ...}`;
    - as `image`, a list or one stacked file, with `sequences` naming each;
    - as `image` alone: file names say which is which, or else a full list is in channel order.

    `label` comes back as (1, X, Y, Z) uint8 on the image's grid, and `label_scheme` says what its
    values mean. The item gains `sequences_used` and `notes`, and `review` if `prepare` gives one.

    Args:
        sequences: the channels, in order.
        allow_missing: fill an absent sequence's channel with zeros, where it would be an error.
        label_scheme: for items that carry none of their own.
        prepare: a step between reading and stacking, while each sequence is on its own grid.
        crop: stack only the box around the non-zero voxels, which saves time and memory.
    """

    def __init__(
        self,
        sequences: Sequence[str] = SEQUENCES,
        allow_missing: bool = False,
        label_scheme: str = "brats2020",
        prepare: Callable[[Scans], Scans] | None = None,
        crop: bool = False,
    ) -> None:
        self.sequences = [parse_sequence(name) for name in _listed(sequences)]
        self.allow_missing = allow_missing
        self.label_scheme = label_scheme
        self.prepare = prepare
        self.crop = crop

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        sources, names = self._named_sources(data)
        require_sequences(names, self.sequences, self.allow_missing)
        scans = read_scans(sources, names, self.sequences)
        if self.prepare:
            scans = self.prepare(scans)
        require_overlap(scans)
        grid, header = scans.foreground_grid() if self.crop else scans.reference.grid, scans.header
        meta = {
            "filename_or_obj": source_name(sources[0]),
            "forms": header.forms,
            "form_codes": header.form_codes,
            **grid_meta(native=header.grid),
        }
        result = {key: value for key, value in data.items() if key not in (*SEQUENCES, "sequences")}
        result["image"] = to_tensor(stack(scans.volumes, self.sequences, grid), grid.affine, meta)
        result["sequences_used"] = " ".join(name for name in SEQUENCES if name in scans.volumes)
        result["notes"] = "\n".join(filter(None, [data.get("notes"), *scans.notes]))
        if scans.review:
            review = scans.review.items()
            result["review"] = {key: to_tensor(v.voxels[None], v.affine, {}) for key, v in review}
        if "label" in data:
            scheme = parse_scheme(result.setdefault("label_scheme", self.label_scheme))
            mask = read_mask(data["label"], scheme)
            # Sequences that were aligned have left their own grids; only the reference has not.
            moved = scans.review and len(sources) > 1
            anchors = [sources[names.index(next(iter(scans.volumes)))]] if moved else sources
            require_mask_on_a_scan(data["label"], mask.grid, anchors)
            box = bounding_box(mask.voxels) or (slice(0, 1),) * 3
            tumour = mask.cropped(box)
            labels = Volume(scheme.to_labels(tumour.voxels[None]), tumour.affine)
            result["label"] = to_tensor(labels.on(grid, order=0), grid.affine, meta)
        return result

    def _named_sources(self, data: Mapping[Hashable, Any]) -> tuple[list[Source], list[str]]:
        if "image" not in data:
            names = [name for name in SEQUENCES if data.get(name) is not None]
            return [data[name] for name in names], names
        sources = _listed(data["image"])
        if "sequences" in data:
            return sources, list(data["sequences"])
        spelled = [sequence_in(stem(Path(source_name(source)))) or "" for source in sources]
        if all(spelled) and len(set(spelled)) == len(spelled):
            return sources, spelled
        agree = all(n in ("", own) for n, own in zip(spelled, self.sequences, strict=False))
        if len(sources) == len(self.sequences) and agree:
            return sources, self.sequences
        raise InputError(
            f"Can't tell the sequences of {', '.join(map(source_name, sources))}. "
            "Name them, in order, under the item's `sequences` key."
        )


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
