"""Batches of whole samples, which are prepared once and then held in memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import torch
from monai.data import Dataset

from glioseg.pipeline.cases.case import Problem, refuse
from glioseg.pipeline.compute import fits_on, own_share, rank, world_size
from glioseg.pipeline.progress import progress
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError, unwrapped
from glioseg.transforms.tensors import plain

Batch = dict[str, torch.Tensor]
Result = TypeVar("Result")

KEYS = ("image", "label")


def prepare_all(
    dataset: Dataset, indices: Sequence[int], work: Callable[[int], Result]
) -> Iterator[Result]:
    """Do the work for each case in threads, and at the end refuse all the bad ones together."""
    problems = []
    futures = progress(prefetch(work, indices), len(indices), "Reading cases", leave=False, delay=1)
    for index, future in zip(indices, futures, strict=True):
        try:
            with unwrapped():
                result = future.result()
        except InputError as error:
            problems.append(Problem(dataset.data[index].get("case", f"case {index}"), str(error)))
        else:
            yield result
    refuse(problems)


def read_sample(dataset: Dataset, index: int) -> Batch:
    sample = dataset[index]
    return {key: plain(sample[key]) for key in KEYS}


def _stacked(dataset: Dataset, indices: Sequence[int], device: torch.device) -> Batch:
    samples = list(prepare_all(dataset, indices, lambda index: read_sample(dataset, index)))
    stacks = {key: torch.stack([sample[key] for sample in samples]) for key in KEYS}
    resident = fits_on(device, stacks["image"].nbytes)
    return {key: stack.to(device) for key, stack in stacks.items()} if resident else stacks


def batch_count(samples: int, batch_size: int) -> int:
    """The remainder is spread over the batches: a last one of two or three upsets batch norm."""
    return max(round(samples / batch_size), 1)


def shared_generator() -> torch.Generator:
    """Return this epoch's generator, the same in all processes; torch's own differs by rank."""
    return torch.Generator().manual_seed(torch.initial_seed() - rank())


def shuffled(samples: int, batches: int, generator: torch.Generator) -> Iterator[torch.Tensor]:
    """Yield this process's share of each batch's indices."""
    for batch in torch.randperm(samples, generator=generator).tensor_split(batches):
        yield batch[rank() % len(batch) :: world_size()]


class ShuffledBatches:
    """Every sample once an epoch, in an order drawn from torch's generator."""

    def __init__(self, dataset: Dataset, batch_size: int, device: torch.device) -> None:
        self.dataset, self.batch_size, self.device = dataset, batch_size, device

    @cached_property
    def _samples(self) -> Batch:
        return _stacked(self.dataset, range(len(self.dataset)), self.device)

    def prepare(self) -> None:
        _ = self._samples

    def __len__(self) -> int:
        return batch_count(len(self.dataset), self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for indices in shuffled(len(self.dataset), len(self), shared_generator()):
            share = indices.to(self._samples["image"].device, non_blocking=True)
            yield {key: stack[share] for key, stack in self._samples.items()}


class OrderedBatches:
    """This process's share of the samples, each once, for validation."""

    def __init__(self, dataset: Dataset, batch_size: int, device: torch.device) -> None:
        self.dataset, self.batch_size, self.device = dataset, batch_size, device
        self._indices = own_share(range(len(dataset)))

    @cached_property
    def _samples(self) -> Batch:
        return _stacked(self.dataset, self._indices, self.device) if self._indices else {}

    def prepare(self) -> None:
        _ = self._samples

    def __len__(self) -> int:
        return -(-len(self._indices) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for start in range(0, len(self._indices), self.batch_size):
            yield {key: s[start : start + self.batch_size] for key, s in self._samples.items()}


class VolumeBatches:
    """This process's share of the volumes, one at a time, read again for each validation.

    Args:
        slice_step: keep every n-th axial slice.
    """

    def __init__(self, dataset: Dataset, slice_step: int = 1) -> None:
        self.dataset, self.slice_step = dataset, slice_step
        self._indices = own_share(range(len(dataset)))

    def prepare(self) -> None:
        """Read every case once, so that a bad one stops the run before any training."""
        for _ in self:
            pass

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Batch]:
        for sample in prepare_all(
            self.dataset, self._indices, lambda i: read_sample(self.dataset, i)
        ):
            yield {key: tensor[None, ..., :: self.slice_step] for key, tensor in sample.items()}
