"""Batches of 2D patches, cut from cached volumes in all three planes."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from monai.data import Dataset

from glioseg.pipeline.compute import fits_on, own_share, wait_for_all, world_size
from glioseg.pipeline.threads import ahead
from glioseg.pipeline.training.batches import Batch, prepare_all
from glioseg.pipeline.training.cache import CachedVolume, cache_volume
from glioseg.pipeline.windows import NEIGHBOURS, slabs, window
from glioseg.transforms.core.labels import NETWORK_REGIONS, REGION_DEPTHS

_MAPPED_VOLUMES = 64  # about 2.5 GB of BraTS volumes, at most
_ROOM_TO_TURN = 4 / 3
_AXIS_SHARES = (0.3, 0.3, 0.4)  # the scouting pass is axial


class PatchBatches:
    """Random patches of (C * NEIGHBOURS, S, S), with the regions of their middle slice.

    Args:
        patch_size: the side that augmentation will cut; S is a third more, to leave room to turn.
        tumour_share: the share of patches near the tumour. Each tissue is picked equally often.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        steps: int,
        patch_size: int,
        cache_dir: str,
        device: torch.device,
        tumour_share: float = 0.55,
    ) -> None:
        self.dataset, self.steps, self.device = dataset, steps, device
        self.batch_size = max(batch_size // world_size(), 1)
        self.side = 2 * round(patch_size * _ROOM_TO_TURN / 2)
        self.cache_dir, self.tumour_share = Path(cache_dir), tumour_share
        self._mapped = lru_cache(_MAPPED_VOLUMES)(lambda index: self._volumes[index].mapped())

    @cached_property
    def _volumes(self) -> list[CachedVolume]:
        def cached(index: int) -> CachedVolume:
            return cache_volume(self.dataset, index, self.cache_dir)

        everything = range(len(self.dataset))
        if world_size() > 1:
            list(prepare_all(self.dataset, own_share(everything), cached))
            wait_for_all()
        return list(prepare_all(self.dataset, everything, cached))

    @cached_property
    def _resident(self) -> list[torch.Tensor]:
        if not fits_on(self.device, sum(volume.path.stat().st_size for volume in self._volumes)):
            return []
        return [volume.mapped().to(self.device) for volume in self._volumes]

    def prepare(self) -> None:
        _ = self._resident

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        self.prepare()
        seeds = torch.randint(2**62, (self.steps,)).tolist()
        if self.device.type == "cpu" or self._resident:
            yield from map(self._batch, seeds)
        else:
            yield from (future.result() for future in ahead(self._batch, seeds))

    def _batch(self, seed: int) -> Batch:
        rng = np.random.default_rng(seed)
        patches = torch.stack([self._patch(rng) for _ in range(self.batch_size)])
        depths = patches[:, -1, NEIGHBOURS // 2]
        label = torch.stack([depths >= REGION_DEPTHS[region] for region in NETWORK_REGIONS], dim=1)
        return {"image": patches[:, :-1].flatten(1, 2), "label": label}

    def _patch(self, rng: np.random.Generator) -> torch.Tensor:
        index = int(rng.integers(len(self._volumes)))
        brain, *tissues = self._volumes[index].places
        near_tumour = tissues and rng.random() < self.tumour_share
        place = rng.choice(tissues[rng.integers(len(tissues))] if near_tumour else brain)
        axis = int(rng.choice(3, p=_AXIS_SHARES))
        sizes = np.full(3, self.side)
        sizes[axis] = NEIGHBOURS
        volume = self._resident[index] if self._resident else self._mapped(index)
        jitter, shape = np.maximum(sizes // 5, 1), np.array(volume.shape[1:])
        # Keep most of the patch in the brain's box: background teaches nothing.
        inset = np.minimum(sizes * 3 // 10, (shape - 1) // 2)
        centre = np.clip(place + rng.integers(-jitter, jitter + 1), inset, shape - 1 - inset)
        starts = centre - sizes // 2
        box = tuple(map(slice, starts.tolist(), (starts + sizes).tolist()))
        return slabs(window(volume, box), axis)[0]
