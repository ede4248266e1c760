"""Batches of whole axial slices, drawn from throughout cached volumes."""

from collections.abc import Iterator

import torch
from monai.data import Dataset

from glioseg.pipeline.training.batches import Batch, batch_count, shared_generator, shuffled
from glioseg.pipeline.training.cache import CachedVolumes, regions_of
from glioseg.pipeline.windows import centred, window


class SliceBatches:
    """(C, size, size) slices with their regions: each epoch, one from each stretch of each brain.

    Args:
        dataset: gives (C, X, Y, Z) images in RAS order, and their regions.
        batch_size: the slices in a batch, over all processes.
        slices_per_case: how many equal stretches a brain's height is cut into.
        size: the side of the square that each slice is centred in.
        cache_dir: where the prepared volumes are kept.
        device: where they stay, if they fit.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        slices_per_case: int,
        size: int,
        cache_dir: str,
        device: torch.device,
    ) -> None:
        self.dataset, self.batch_size, self.size = dataset, batch_size, size
        self.slices_per_case = slices_per_case
        self.volumes = CachedVolumes(dataset, cache_dir, device)

    def prepare(self) -> None:
        """Read every case into the cache, and refuse the bad ones together."""
        self.volumes.prepare()

    def __len__(self) -> int:
        return batch_count(len(self.dataset) * self.slices_per_case, self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        count, generator = len(self.dataset) * self.slices_per_case, shared_generator()
        # The whole part of a place is the case, and the rest is a share of its height.
        places = torch.arange(count) + torch.rand(count, generator=generator, dtype=torch.float64)
        places /= self.slices_per_case
        batches = [places[share].tolist() for share in shuffled(count, len(self), generator)]
        return self.volumes.cut(self._batch, batches)

    def _batch(self, places: list[float]) -> Batch:
        slices = torch.stack([self._slice(place) for place in places])
        return {"image": slices[:, :-1], "label": regions_of(slices[:, -1])}

    def _slice(self, place: float) -> torch.Tensor:
        volume = self.volumes[int(place)]
        height = int(place % 1 * volume.shape[3])
        box = centred(volume.shape[1:3], (self.size, self.size))
        return window(volume, (*box, slice(height, height + 1)))[..., 0]
