"""Reading and writing weights: bare state dicts on the CPU, loaded without running code."""

import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.folders import WEIGHTS, find_bundle, read_provenance
from glioseg.pipeline.files import write_bytes
from glioseg.pipeline.networks import Ensemble
from glioseg.transforms.core.errors import InputError


def weights_of(network: nn.Module) -> dict[str, torch.Tensor]:
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
    }


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())


def load_tensors(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} is missing. Train first, or point --bundle_root at a run.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError, IndexError):
        raise InputError(f"{path} is corrupt, or holds more than tensors. Copy it again.") from None


def load_weights(network: nn.Module, root: str | Path, sequences: Sequence[str]) -> nn.Module:
    """Fill a network from a bundle's models/model.pt, which must fit it and its inputs exactly."""
    path = Path(root) / WEIGHTS
    weights = load_tensors(path)
    trained = read_provenance(root)["sequences"]
    if list(sequences) != trained:
        raise InputError(
            f"{path} was trained on {', '.join(trained)}, not on {', '.join(sequences)}. "
            "Use that run's own configs, or train a model for these sequences."
        )
    try:
        network.load_state_dict(weights)
    except (RuntimeError, TypeError) as error:
        finding = str(error).splitlines()[-1].strip()[:200]
        raise InputError(
            f"{path} doesn't fit the config's network ({finding}). Use that run's own configs."
        ) from None
    return network


def trained_network(
    network: nn.Module,
    bundle_root: str,
    sequences: Sequence[str],
    device: torch.device,
    ensemble: Sequence[str] = (),
) -> nn.Module:
    """Return the bundle's trained network, averaged with those of any other runs."""
    members = [load_weights(network, bundle_root, sequences)]
    for root in map(find_bundle, ensemble):
        if (kind := read_provenance(root)["bundle"]) != read_provenance(bundle_root)["bundle"]:
            raise InputError(f"{root} is a {kind} model. Ensemble runs of one bundle only.")
        other = Config.read(root, "inference", {})["network_def"]
        members.append(load_weights(other, root, sequences))
    return (Ensemble(members) if ensemble else network).to(device).eval()
