"""What the random transforms share. Each takes a whole batch, on whichever device holds it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from monai.transforms import Compose, MapTransform, Randomizable
from monai.utils import MAX_SEED

Data = Mapping[Hashable, Any]


class RandBatchTransform(Randomizable, MapTransform):
    """A transform of (B, C, H, W) tensors that draws its choices on the CPU, so no GPU waits.

    It follows `torch.manual_seed` until `set_random_state` gives it a stream of its own.
    """

    generator: torch.Generator | None = None

    def set_random_state(
        self, seed: int | None = None, state: np.random.RandomState | None = None
    ) -> Self:
        """Draw from now on from a stream that this seed or state fixes, and return self."""
        super().set_random_state(seed, state)
        self.generator = torch.Generator().manual_seed(int(self.R.randint(MAX_SEED)))
        return self

    def rand(self, *shape: int) -> torch.Tensor:
        """Return uniform draws from 0 to 1."""
        return torch.rand(shape, generator=self.generator)

    def randn(self, *shape: int) -> torch.Tensor:
        """Return standard normal draws."""
        return torch.randn(shape, generator=self.generator)

    def either_way(self, limit: float, *shape: int) -> torch.Tensor:
        """Return uniform draws from -limit to limit."""
        return (2 * self.rand(*shape) - 1) * limit

    def some(self, count: int, prob: float) -> torch.Tensor:
        """Return the indices below `count` that are picked, each with this probability."""
        return torch.nonzero(self.rand(count) < prob).flatten()

    def change_some(
        self, change: Callable[..., Sequence[torch.Tensor]], prob: float, *batches: torch.Tensor
    ) -> None:
        """Pick samples, and replace them in each batch, in place, by what `change` makes of them.

        It gets them all in one call, since a GPU takes as long for one sample as for a hundred.
        """
        picked = self.some(len(batches[0]), prob).to(batches[0].device, non_blocking=True)
        if len(picked):
            changed = change(*(batch.index_select(0, picked) for batch in batches))
            for batch, samples in zip(batches, changed, strict=False):
                batch.index_copy_(0, picked, samples)

    def amounts(self, batch: torch.Tensor) -> torch.Tensor:
        """Return a uniform draw from 0 to 1 for each sample, as (B, 1, 1, 1) on its device."""
        return self.rand(len(batch), 1, 1, 1).to(batch.device, non_blocking=True)


def follow_torch_seed(transform: Any) -> None:
    """Make what a transform or a Compose draws next depend on `torch.manual_seed` alone."""
    parts = transform.flatten().transforms if isinstance(transform, Compose) else [transform]
    for number, part in enumerate(parts):
        if isinstance(part, RandBatchTransform):
            part.generator = None
        elif isinstance(part, Randomizable):
            seeds = np.random.SeedSequence([torch.initial_seed(), number])
            part.set_random_state(int(seeds.generate_state(1)[0]))
