"""Batches of 2D patches, cut from cached volumes in all three planes."""

from collections.abc import Iterator

import numpy as np
import torch
from monai.data import Dataset

from glioseg.pipeline.compute import world_size
from glioseg.pipeline.training.batches import Batch
from glioseg.pipeline.training.cache import CachedVolumes, regions_of
from glioseg.pipeline.windows import NEIGHBOURS, slabs, window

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
        self.dataset, self.steps = dataset, steps
        self.batch_size = max(batch_size // world_size(), 1)
        self.side = 2 * round(patch_size * _ROOM_TO_TURN / 2)
        self.tumour_share = tumour_share
        self.volumes = CachedVolumes(dataset, cache_dir, device)

    def prepare(self) -> None:
        self.volumes.prepare()

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        return self.volumes.cut(self._batch, torch.randint(2**62, (self.steps,)).tolist())

    def _batch(self, seed: int) -> Batch:
        rng = np.random.default_rng(seed)
        patches = torch.stack([self._patch(rng) for _ in range(self.batch_size)])
        label = regions_of(patches[:, -1, NEIGHBOURS // 2])
        return {"image": patches[:, :-1].flatten(1, 2), "label": label}

    def _patch(self, rng: np.random.Generator) -> torch.Tensor:
        index = int(rng.integers(len(self.dataset)))
        brain, *tissues = self.volumes.files[index].places
        near_tumour = tissues and rng.random() < self.tumour_share
        place = rng.choice(tissues[rng.integers(len(tissues))] if near_tumour else brain)
        axis = int(rng.choice(3, p=_AXIS_SHARES))
        sizes = np.full(3, self.side)
        sizes[axis] = NEIGHBOURS
        volume = self.volumes[index]
        jitter, shape = np.maximum(sizes // 5, 1), np.array(volume.shape[1:])
        # Keep most of the patch in the brain's box: background teaches nothing.
        inset = np.minimum(sizes * 3 // 10, (shape - 1) // 2)
        centre = np.clip(place + rng.integers(-jitter, jitter + 1), inset, shape - 1 - inset)
        starts = centre - sizes // 2
        box = tuple(map(slice, starts.tolist(), (starts + sizes).tolist()))
        return slabs(window(volume, box), axis)[0]
