"""A model made of a config's four parts: preprocessing, network, inferer and postprocessing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.networks import eval_mode
from torch import nn

from glioseg.pipeline.inference.origin import Origin, describe_unknown
from glioseg.pipeline.inference.result import Item, Prediction, Segmentation, segmentation
from glioseg.pipeline.weights import network_digest
from glioseg.transforms.core.errors import InputError, unwrapped
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import NETWORK_REGIONS, parse_scheme
from glioseg.transforms.core.scans import Scans
from glioseg.transforms.restore import RestoreMaskd
from glioseg.transforms.tensors import header_of, like, native_grid, plain, to_volume

Data = Mapping[Any, Any]


@dataclass(frozen=True)
class TorchModel:
    """Runs any network, on any device.

    Attributes:
        preprocessing: gives an item's `image` as a MetaTensor.
        postprocessing: takes logits as `pred`. It ends in `RestoreMaskd`, or else leaves the
            probabilities of TC, WT and ET, or of WT alone.
        sequences: the names of the image's channels.
    """

    preprocessing: Callable[[Data], Data]
    network: Any
    inferer: Callable[..., torch.Tensor]
    postprocessing: Callable[[Data], Data]
    torch_device: torch.device
    sequences: Sequence[str]

    @cached_property
    def origin(self) -> Origin:
        """Return where the weights come from, unless they have changed since they were loaded."""
        if isinstance(self.network, Unloaded):
            self.network()
        if not isinstance(self.network, nn.Module):
            return getattr(self.network, "origin", None) or describe_unknown(repr(self.network))
        digest = network_digest(self.network)
        return getattr(self.network, "origins", {}).get(digest) or describe_unknown(digest)

    def prepare(self, item: Item) -> Data:
        """Read and preprocess a case."""
        with unwrapped():
            return self.preprocessing({**item, "keep_scans": True})

    def segment(self, item: Item, prepared: Data) -> Segmentation:
        """Return the result for what `prepare` gave."""
        return self.result(item, self.predict(prepared))

    def predict(self, prepared: Data) -> Data:
        """Return a preprocessed case with its mask as `pred`."""
        image, is_module = prepared["image"], isinstance(self.network, nn.Module)
        with unwrapped(), eval_mode(self.network) if is_module else nullcontext():
            logits = self.inferer(plain(image)[None].to(self.torch_device), self.network)[0]
            data = self.postprocessing({**prepared, "pred": like(logits, image)})
        return data if "pred_scheme" in data else _restored(data)

    def result(self, item: Item, data: Data) -> Segmentation:
        """Return the result for what `predict` gave."""
        labels = to_volume(data["pred"])
        prediction = Prediction(
            Volume(labels.voxels[0].astype(np.uint8, copy=False), labels.affine),
            parse_scheme(data["pred_scheme"]),
            data.get("region_doubt", {}),
            data.get("dropped", []),
            _squeezed(to_volume(data["probabilities"])) if "probabilities" in data else None,
        )
        scans = data.get("scans") or self._channels(data)
        return segmentation(item, scans, prediction, self.origin, "scans" in data)

    def _channels(self, data: Data) -> Scans:
        """Make do with the network's input, where the scans themselves were not handed on."""
        image = to_volume(data["image"])
        channels = zip(data.get("sequences", self.sequences), image.voxels, strict=False)
        return Scans(
            {name: Volume(voxels, image.affine) for name, voxels in channels if voxels.any()},
            header_of(data["image"], native_grid(data["image"])),
            notes=data.get("notes", "").splitlines(),
            warnings=data.get("warnings", "").splitlines(),
        )


class Unloaded(nn.Module):
    """Stands in for a network whose bundle is not there, and says so if it is ever run."""

    def __init__(self, root: str) -> None:
        super().__init__()
        self.root = root

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        raise InputError(
            f"{Path(self.root, 'models')} is missing. Point --bundle_root at a bundle or a run."
        )


def mark_origin(network: Any, origin: Origin, root: Path | None = None) -> nn.Module:
    """Note on a network where its present weights come from, and return it."""
    network.origins, network.root = {network_digest(network): origin}, root
    return network


def _restored(data: Data) -> Data:
    pred = plain(data["pred"])
    if len(pred) not in (1, len(NETWORK_REGIONS)) or pred.min() < 0 or pred.max() > 1:
        raise InputError(
            "The config's `postprocessing` must end in RestoreMaskd, or leave `pred` from 0 to 1 "
            f"for TC, WT and ET, not {len(pred)} channels from {pred.min():g} to {pred.max():g}."
        )
    return RestoreMaskd(NETWORK_REGIONS if len(pred) > 1 else ["WT"])(data)


def _squeezed(volume: Volume) -> Volume:
    return volume if len(volume.voxels) > 1 else Volume(volume.voxels[0], volume.affine)
