"""Loaders that give each validation case once, and say which it is."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from monai.data import Dataset

from glioseg.pipeline.compute import own_share
from glioseg.pipeline.training.batches import HeldSamples, prepare_all, read_sample
from glioseg.pipeline.training.determinism import random_steps

_HELD_BYTES = 2**31  # about 35 BraTS volumes


class OrderedBatches:
    """A loader of this process's share of the samples, for validation.

    It takes the arguments of `ShuffledBatches`. A batch also lists each sample's `position`, `case`
    and `dataset`.
    """

    def __init__(self, dataset: Dataset, batch_size: int, device: torch.device) -> None:
        self.dataset, self.batch_size, self.device = dataset, batch_size, device
        self._indices = _validation_share(dataset)

    @cached_property
    def _samples(self) -> HeldSamples:
        return HeldSamples(self.dataset, self._indices, self.device)

    def prepare(self) -> None:
        """Read every case, and refuse the bad ones together."""
        _ = self._samples if self._indices else None

    def __len__(self) -> int:
        return -(-len(self._indices) // self.batch_size)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self._indices), self.batch_size):
            indices = self._indices[start : start + self.batch_size]
            batch = self._samples.take(start + torch.arange(len(indices)))
            yield batch | _identities(self.dataset, indices)


class VolumeBatches:
    """A loader of this process's share of the volumes, one at a time, for validation.

    Args:
        dataset: gives a (C, X, Y, Z) `image` and its `label`.
        slice_step: keep every n-th axial slice.
    """

    def __init__(self, dataset: Dataset, slice_step: int = 1) -> None:
        self.dataset, self.slice_step = dataset, slice_step
        self._indices = _validation_share(dataset)
        self._held: dict[int, dict[str, Any]] = {}

    def prepare(self) -> None:
        """Read every case once, so that a bad one stops the run before any training.

        Up to 2 GB of them are held, since to strip a skull again takes longer than to validate.
        """
        room = 0 if random_steps(self.dataset.transform) else _HELD_BYTES
        for batch in self:
            if (room := room - batch["image"].nbytes - batch["label"].nbytes) >= 0:
                self._held[batch["position"][0]] = batch

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return prepare_all(self.dataset, self._indices, self._batch)

    def _batch(self, index: int) -> dict[str, Any]:
        if index in self._held:  # as a copy, which postprocessing is free to change
            return copy.deepcopy(self._held[index])
        sample = read_sample(self.dataset, index)
        batch = {k: tensor[None, ..., :: self.slice_step].clone() for k, tensor in sample.items()}
        return batch | _identities(self.dataset, [index])


def _validation_share(dataset: Dataset) -> Sequence[int]:
    """Return this process's cases. One with none takes the first, as the others would wait."""
    everything = range(len(dataset))
    return own_share(everything) or everything[:1]


def _identities(dataset: Dataset, indices: Sequence[int]) -> dict[str, list[Any]]:
    items = [dataset.data[index] for index in indices]
    names = {key: [item.get(key, "") for item in items] for key in ("case", "dataset")}
    return {"position": list(indices), **names}
