"""Batches of whole samples, which are prepared once and then held in memory."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from monai.data import Dataset
from monai.transforms import Compose, apply_transform

from glioseg.pipeline.cases.case import Problem, refuse
from glioseg.pipeline.compute import fits_on, rank, world_size
from glioseg.pipeline.progress import progress
from glioseg.pipeline.threads import prefetch
from glioseg.pipeline.training.determinism import random_steps, steps_of
from glioseg.transforms.core.errors import InputError, unwrapped
from glioseg.transforms.tensors import plain

Batch = dict[str, torch.Tensor]

KEYS = ("image", "label")


def prepare_all[Result](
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
    """Return one case's `image` and `label`, as tensors without metadata."""
    return _tensors(dataset[index])


def _tensors(sample: Any) -> Batch:
    if not isinstance(sample, dict):
        raise InputError(
            "its preprocessing gives several samples. Set the dataloader to MONAI's DataLoader."
        )
    if missing := [key for key in KEYS if key not in sample]:
        raise InputError(f"its item has no `{missing[0]}`.")
    return {key: plain(sample[key]) for key in KEYS}


def _stacked(samples: Sequence[Batch]) -> Batch:
    return {key: torch.stack([sample[key] for sample in samples]).float() for key in KEYS}


class HeldSamples:
    """Some of a dataset's samples, held as they are before its first random transform."""

    def __init__(self, dataset: Dataset, indices: Sequence[int], device: torch.device) -> None:
        steps, random = steps_of(dataset.transform), random_steps(dataset.transform)
        fixed = steps[: steps.index(random[0])] if random else steps
        self._rest = steps[len(fixed) :]
        if random:
            head = Dataset(dataset.data, Compose(fixed))
            self._items = list(prepare_all(head, indices, head.__getitem__))
            return
        stacks = _stacked(list(prepare_all(dataset, indices, lambda i: read_sample(dataset, i))))
        resident = fits_on(device, sum(stack.nbytes for stack in stacks.values()))
        self._stacks = {key: s.to(device) for key, s in stacks.items()} if resident else stacks

    def take(self, places: torch.Tensor) -> Batch:
        """Return a float32 batch of the samples at these places among those that are held."""
        if not self._rest:
            places = places.to(self._stacks["image"].device, non_blocking=True)
            return {key: stack[places] for key, stack in self._stacks.items()}
        items = [copy.deepcopy(self._items[place]) for place in places.tolist()]
        for step in self._rest:
            items = apply_transform(step, items)
        return _stacked([_tensors(item) for item in items])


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
    """A loader of every sample once an epoch, in an order drawn from torch's generator.

    Args:
        dataset: gives an `image` and a `label` of one shape. Its random transforms, and those
            after them, run anew in every epoch.
        batch_size: the samples in a batch, over all processes.
        device: where the samples stay, if they fit.
    """

    def __init__(self, dataset: Dataset, batch_size: int, device: torch.device) -> None:
        self.dataset, self.batch_size, self.device = dataset, batch_size, device

    @cached_property
    def _samples(self) -> HeldSamples:
        return HeldSamples(self.dataset, range(len(self.dataset)), self.device)

    def prepare(self) -> None:
        """Read every case, and refuse the bad ones together."""
        _ = self._samples

    def __len__(self) -> int:
        return batch_count(len(self.dataset), self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for indices in shuffled(len(self.dataset), len(self), shared_generator()):
            yield self._samples.take(indices)
