"""Telling random transforms from fixed ones, and making every epoch repeat exactly."""

import copy
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.transforms import Compose, MapTransform, RandomizableTrait

from glioseg.pipeline.compute import rank
from glioseg.transforms.randomness import follow_torch_seed


def steps_of(transform: Any) -> list[Any]:
    """Return a transform's steps in order, with every Compose opened. None has no steps."""
    if type(transform) is Compose:  # OneOf and its like are random steps themselves
        return [step for part in transform.transforms for step in steps_of(part)]
    return [] if transform is None else [transform]


def random_steps(transform: Any) -> list[Any]:
    """Return those of a transform's steps that give another result on each call."""
    return [step for step in steps_of(transform) if isinstance(step, RandomizableTrait)]


def without_random(transform: Any) -> Compose:
    """Return what validation and inference must do to a case that training transforms so.

    These are the steps that are not random, in their order. Each lets `label` be absent.

    Example:
        >>> from monai.transforms import RandFlipd, ShiftIntensityd
        >>> training = Compose([RandFlipd("image", prob=1), ShiftIntensityd("image", offset=1)])
        >>> without_random(training)({"image": torch.tensor([[0.0, 5.0]])})["image"].tolist()
        [[1.0, 6.0]]
    """
    steps = [copy.copy(s) for s in steps_of(transform) if not isinstance(s, RandomizableTrait)]
    for step in steps:
        if isinstance(step, MapTransform) and "label" in step.keys:
            step.allow_missing_keys = True
    return Compose(steps)


class SeedHandler:
    """Seeds torch and the trainer's random transforms from the seed and each epoch's number.

    An epoch thus depends on nothing that came before but the weights and the optimiser, and a
    resumed run reaches the same weights as an unbroken one.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def attach(self, engine: Engine) -> None:
        """Seed before each of a trainer's epochs."""
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Any) -> None:
        torch.manual_seed((self.seed * 2**20 + engine.state.epoch) * 2**12 + rank())
        dataset = getattr(engine.data_loader, "dataset", None)
        steps = random_steps(getattr(dataset, "transform", None))
        steps += random_steps(getattr(engine.prepare_batch, "augmentation", None))
        follow_torch_seed(Compose(steps))
