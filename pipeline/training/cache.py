"""Prepared volumes on disk, so that memory doesn't grow with the number of cases."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from monai.data import Dataset
from monai.data.utils import pickle_hashing

from glioseg import __version__
from glioseg.pipeline.cases.case import item_digest
from glioseg.pipeline.files import digest, write_bytes
from glioseg.pipeline.training.batches import read_sample

_POINTS = 1000  # kept for each kind of place
RUN_CACHE = ".cache"


def cache_folder(cache_dir: str | None, output_dir: str) -> str:
    """Return the user's cache folder, or else one in the run that goes when the run ends."""
    return cache_dir or str(Path(output_dir) / RUN_CACHE)


@dataclass(frozen=True)
class CachedVolume:
    """A file of (X, Y, Z, C + 1) float16, the last channel being depths, and places to sample.

    `places` holds (N, 3) voxel indices: of the brain, then of each depth that the case has.
    """

    path: Path
    places: list[np.ndarray]

    def mapped(self) -> torch.Tensor:
        """Return (C + 1, X, Y, Z), read from the disk only where it is touched."""
        return torch.from_numpy(np.load(self.path, mmap_mode="c")).movedim(3, 0)


def cache_volume(dataset: Dataset, index: int, folder: Path) -> CachedVolume:
    """Prepare a case, unless the folder has one of the same content and preprocessing."""
    preprocessing = pickle_hashing(getattr(dataset.transform, "transforms", dataset.transform))
    key = digest(item_digest(dataset.data[index]), preprocessing.hex(), __version__)
    path = folder / f"{key}.npy"
    if not path.exists():
        sample = read_sample(dataset, index)
        depths = sample["label"].sum(dim=0, keepdim=True, dtype=torch.uint8)
        volume = torch.cat([sample["image"].half(), depths.half()]).movedim(0, 3).contiguous()
        buffer = io.BytesIO()
        np.save(buffer, volume.numpy())
        write_bytes(path, buffer.getbuffer())
    return CachedVolume(path, _places(np.load(path, mmap_mode="r")))


def _places(volume: np.ndarray) -> list[np.ndarray]:
    coarse = volume[::2, ::2, ::2].astype(np.float32)
    depths = coarse[..., -1]
    kinds = [coarse.any(axis=3), *(depths == depth for depth in (1, 2, 3))]
    found = [2 * np.argwhere(kind) for kind in kinds if kind.any()]
    rng = np.random.default_rng(0)
    return [rng.choice(points, _POINTS).astype(np.int16) for points in found]
