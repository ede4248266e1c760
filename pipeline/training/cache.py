"""Prepared volumes on disk, so that memory doesn't grow with the number of cases."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from monai.data import Dataset
from monai.data.utils import pickle_hashing

from glioseg import __version__
from glioseg.pipeline.cases.case import item_digest
from glioseg.pipeline.compute import fits_on, own_share, wait_for_all, world_size
from glioseg.pipeline.files import digest, write_bytes
from glioseg.pipeline.threads import prefetch
from glioseg.pipeline.training.batches import Batch, prepare_all, read_sample
from glioseg.pipeline.training.determinism import random_steps
from glioseg.transforms.core.components import components
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import NETWORK_REGIONS, REGION_DEPTHS, UNKNOWN

_MAPPED_VOLUMES = 160  # the kernel can drop their pages, of about 35 MB a volume, at any time
_POINTS = 1000  # kept for each kind of place
_BRIGHT_SHARE = 0.02  # of the healthy brain
_UNKNOWN_TISSUE = 1 + 2 * UNKNOWN  # the sum of the regions inside a binary mask
RUN_CACHE = ".cache"


def cache_folder(cache_dir: str | None, output_dir: str) -> str:
    """Return the user's cache folder, or else one in the run that goes when the run ends."""
    return cache_dir or str(Path(output_dir) / RUN_CACHE)


@dataclass(frozen=True)
class CachedVolume:
    """A file of (X, Y, Z, C + 1) float16, the last channel being depths, and places to sample.

    Attributes:
        brain, bright: (N, 3) indices in the brain, and in its brightest healthy tissue.
        tissues: the same for each tissue of the tumour that the case has.
        complete: whether it has a tumour, and a mask that tells its tissues apart.
    """

    path: Path
    brain: np.ndarray
    bright: np.ndarray
    tissues: list[np.ndarray]
    complete: bool

    def mapped(self) -> torch.Tensor:
        """Return (C + 1, X, Y, Z), read from the disk only where it is touched."""
        return torch.from_numpy(np.load(self.path, mmap_mode="c")).movedim(3, 0)


class CachedVolumes:
    """A dataset's volumes by index: on the GPU if all fit there, else mapped from the disk."""

    def __init__(self, dataset: Dataset, cache_dir: str, device: torch.device) -> None:
        self.dataset, self.cache_dir, self.device = dataset, Path(cache_dir), device
        self._mapped = lru_cache(_MAPPED_VOLUMES)(lambda index: self.files[index].mapped())

    @cached_property
    def files(self) -> list[CachedVolume]:
        """Return each case's file, which is written on first use."""

        def cached(index: int) -> CachedVolume:
            return cache_volume(self.dataset, index, self.cache_dir)

        if steps := random_steps(self.dataset.transform):
            raise InputError(
                f"train::preprocessing holds the random {type(steps[0]).__name__}, which the "
                "cache of volumes would freeze. Move it to `augmentation`, or set "
                "train::dataloader to MONAI's DataLoader, as the overlay segresnet.json does."
            )
        everything = range(len(self.dataset))
        if world_size() > 1:
            list(prepare_all(self.dataset, own_share(everything), cached))
            wait_for_all()
        return list(prepare_all(self.dataset, everything, cached))

    @cached_property
    def _resident(self) -> list[torch.Tensor]:
        if not fits_on(self.device, sum(volume.path.stat().st_size for volume in self.files)):
            return []
        return [volume.mapped().to(self.device) for volume in self.files]

    def prepare(self) -> None:
        """Read every case that the cache lacks, and refuse the bad ones together."""
        _ = self._resident

    def __getitem__(self, index: int) -> torch.Tensor:
        return self._resident[index] if self._resident else self._mapped(index)

    def cut[Plan](self, batch: Callable[[Plan], Batch], plans: Sequence[Plan]) -> Iterator[Batch]:
        """Make a float32 batch from each plan; in threads, where a GPU would wait for the disk."""

        def in_floats(plan: Plan) -> Batch:
            return {key: tensor.float() for key, tensor in batch(plan).items()}

        if self._resident or self.device.type == "cpu":
            return map(in_floats, plans)
        return (future.result() for future in prefetch(in_floats, plans))


def regions_of(depths: torch.Tensor) -> torch.Tensor:
    """Turn (B, ...) cached depths into (B, 3, ...) uint8 regions of 0, 1 and UNKNOWN."""
    depths = depths.to(torch.uint8)
    unknown = (depths == _UNKNOWN_TISSUE).to(torch.uint8) * (UNKNOWN - 1)
    regions = [(depths >= REGION_DEPTHS[r]) + unknown * (r != "WT") for r in NETWORK_REGIONS]
    return torch.stack(regions, dim=1)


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
    return _with_places(path)


def _with_places(path: Path) -> CachedVolume:
    coarse = torch.from_numpy(np.load(path, mmap_mode="c"))[::2, ::2, ::2].float().numpy()
    scans, depths, rng = coarse[..., :-1], coarse[..., -1], np.random.default_rng(0)

    def draw(weights: np.ndarray) -> np.ndarray:
        chances = weights[weights > 0] / weights.sum(dtype=float)
        return rng.choice(2 * np.argwhere(weights), _POINTS, p=chances).astype(np.int16)

    brain = np.asarray(coarse.any(axis=3))
    brightness = np.where(depths == 0, scans.max(axis=3), 0)
    bright = brain & (brightness >= np.quantile(brightness[brain], 1 - _BRIGHT_SHARE))
    # A lesion is drawn by the square root of its volume, so that small ones are seen too.
    lesions, _ = components(depths > 0)
    weights = np.maximum(np.bincount(lesions.ravel()), 1)[lesions] ** -0.5
    kinds = np.unique(depths[depths > 0])
    tissues = [draw(weights * (depths == depth)) for depth in kinds]
    complete = bool(tissues) and _UNKNOWN_TISSUE not in kinds
    return CachedVolume(path, draw(brain), draw(bright), tissues, complete)
