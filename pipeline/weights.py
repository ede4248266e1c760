"""Reading and writing weights: bare state dicts on the CPU, loaded without running code."""

import hashlib
import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from glioseg.pipeline.files import write_bytes
from glioseg.pipeline.model_folders import WEIGHTS, read_provenance
from glioseg.transforms.core.errors import InputError


def weights_of(network: nn.Module) -> dict[str, torch.Tensor]:
    """Return a copy of a network's state dict, on the CPU."""
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
    }


def network_digest(network: nn.Module) -> str:
    """Return the SHA-256 of a network as it is now: the kinds of its layers, and its weights."""
    digest = hashlib.sha256(" ".join(type(layer).__name__ for layer in network.modules()).encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().float().contiguous().numpy().data)
    return digest.hexdigest()


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    """Write a state dict or a checkpoint, so that it is never half there."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())


def load_tensors(path: Path) -> dict[str, Any]:
    """Read a state dict or a checkpoint to the CPU. A file that would run code is refused."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Train first, or point --bundle_root at a run.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError, IndexError:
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
