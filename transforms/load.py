"""Loading a case: its sequences by name, and its mask."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from monai.config import KeysCollection
from monai.data import MetaTensor

from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.loading import (
    cropped_scans,
    listed,
    load_label,
    load_scans,
    named_sources,
    stacked_image,
)
from glioseg.transforms.core.nifti import Header, Source, source_name
from glioseg.transforms.core.scans import Scans
from glioseg.transforms.core.sequences import SEQUENCES, parse_sequence
from glioseg.transforms.regrid import RegridTransform
from glioseg.transforms.tensors import native_meta, to_tensor


class LoadImageSequencesd(RegridTransform):
    """Stack sequences by name into `image`, (C, X, Y, Z) float32, and load `label` if given.

    An item names its scans (paths, or images in memory) in one of three ways:

    - under their own keys: `{"flair": ..., "t1ce": ...}`;
    - as `image`, a list or one stacked file, with `sequences` naming each;
    - as `image` alone: file names say which is which, or else a full list is in channel order.

    `label` comes back as (1, X, Y, Z) uint8 on the image's grid, and `label_scheme` says what its
    values mean. The item gains `sequences_used`, and `notes` and `warnings` with a sentence a
    line. An item with `"keep_scans": True` also gains `scans`, which no loader can collate.

    Args:
        sequences: the channels, in order.
        allow_missing: fill an absent sequence's channel with zeros, where it would be an error.
        label_scheme: for items that carry none of their own.
        prepare: a step between reading and stacking, while each sequence is on its own grid.
        crop: stack only the box around the non-zero voxels, with its axes in RAS order, which
            saves time and memory.
        keys: the image's key, then those of any masks. An item may lack the masks.

    Example:
        >>> import nibabel as nib, numpy as np
        >>> flair = nib.Nifti1Image(np.arange(120.0).reshape(4, 5, 6), np.eye(4))
        >>> LoadImageSequencesd(allow_missing=True)({"flair": flair})["image"].shape
        torch.Size([4, 4, 5, 6])
    """

    def __init__(
        self,
        sequences: Sequence[str] = SEQUENCES,
        allow_missing: bool = False,
        label_scheme: str = "brats2020",
        prepare: Callable[[Scans], Scans] | None = None,
        crop: bool = False,
        keys: KeysCollection = ("image", "label"),
    ) -> None:
        super().__init__(keys, allow_missing_keys=True)
        self.sequences = [parse_sequence(name) for name in listed(sequences)]
        self.allow_missing = allow_missing
        self.label_scheme = label_scheme
        self.prepare = prepare
        self.crop = crop

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image_key, *label_keys = self.keys
        sources, names = named_sources(data, self.sequences, image_key)
        scans = load_scans(data, self.sequences, self.allow_missing, self.prepare, image_key)
        scans = cropped_scans(scans) if self.crop else scans
        image = stacked_image(scans, self.sequences, self.crop)
        result = {key: value for key, value in data.items() if key not in (*SEQUENCES, "sequences")}
        result[image_key] = self._tensor(image, scans.header, sources[0])
        result["sequences_used"] = " ".join(name for name in SEQUENCES if name in scans.volumes)
        result["notes"], result["warnings"] = "\n".join(scans.notes), "\n".join(scans.warnings)
        if result.pop("keep_scans", False):
            result["scans"] = scans
        # A sequence that was aligned has left its own grid, and so would a mask drawn on it.
        unmoved = [s for s, name in zip(sources, names, strict=False) if name not in scans.motions]
        for key in (key for key in label_keys if key in data):
            scheme = parse_scheme(result.setdefault("label_scheme", self.label_scheme))
            label = load_label(data[key], scheme, unmoved or sources, image.grid)
            result[key] = self._tensor(label, scans.header, sources[0])
        return result

    def _tensor(self, volume: Volume, header: Header, source: Source) -> MetaTensor:
        meta = {
            "filename_or_obj": source_name(source),
            "forms": header.forms,
            "form_codes": header.form_codes,
            **native_meta(header.grid),
        }
        tensor = to_tensor(volume.voxels, volume.affine, meta)
        self.record(tensor, header.grid, header.grid)
        return tensor
