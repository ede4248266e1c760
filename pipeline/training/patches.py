"""Batches of 2D patches, cut from cached volumes in all three planes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from monai.data import Dataset

from glioseg.pipeline.compute import world_size
from glioseg.pipeline.training.batches import Batch
from glioseg.pipeline.training.cache import CachedVolume, CachedVolumes, regions_of
from glioseg.pipeline.training.cuts import Cut, straight_patch, thick_patch, tilted_patches
from glioseg.transforms.core.windows import NEIGHBOURS

_ROOM_TO_TURN = 4 / 3
_AXIS_SHARES = (0.3, 0.3, 0.4)  # the scouting pass is axial
_JITTER_SLICES = 4


def case_shares(datasets: Sequence[str], complete: Sequence[bool]) -> np.ndarray:
    """Return how often to draw each case; the shares sum to 1.

    A data set weighs as the square root of its size, so that a small one is heard beside a large
    one. A case counts half unless it is `complete`: a tumour, with its tissues labelled.
    """
    sizes = Counter(datasets)
    weights = np.array([sizes[name] ** -0.5 for name in datasets]) * np.where(complete, 1, 0.5)
    return weights / weights.sum()


class PatchBatches:
    """Random patches of (C * NEIGHBOURS, S, S), with the regions of their middle slice.

    Args:
        dataset: gives (C, X, Y, Z) images at 1 mm in RAS order, and their regions.
        batch_size: the patches in a batch, over all processes.
        steps: the batches in an epoch.
        patch_size: the side that augmentation will cut; S is a third more, to leave room to turn.
        cache_dir: where the prepared volumes are kept.
        device: where they stay, if they fit.
        tumour_share: the share of patches near the tumour. Each tissue is picked equally often.
        bright_share: the share of the others that are near the brightest healthy tissue.
        thick_share: the share of patches that look as if scanned in thick slices.
        tilted_share: the share that are cut at a slant, as if the head lay otherwise.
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
        bright_share: float = 0.4,
        thick_share: float = 0.12,
        tilted_share: float = 0.5,
    ) -> None:
        self.dataset, self.steps = dataset, steps
        self.batch_size = max(batch_size // world_size(), 1)
        self.side = 2 * round(patch_size * _ROOM_TO_TURN / 2)
        self.tumour_share, self.bright_share = tumour_share, bright_share
        self.thick_share, self.tilted_share = thick_share, tilted_share
        self.volumes = CachedVolumes(dataset, cache_dir, device)

    def prepare(self) -> None:
        """Read every case into the cache, and refuse the bad ones together."""
        self.volumes.prepare()

    @cached_property
    def _shares(self) -> np.ndarray:
        datasets = [item.get("dataset", "") for item in self.dataset.data]
        return case_shares(datasets, [file.complete for file in self.volumes.files])

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        return self.volumes.cut(self._batch, torch.randint(2**62, (self.steps,)).tolist())

    def _batch(self, seed: int) -> Batch:
        rng = np.random.default_rng(seed)
        cuts, kinds = self._cuts(rng), rng.random(self.batch_size)
        thick, tilted = kinds < self.thick_share, kinds >= 1 - self.tilted_share
        patches = [thick_patch(cuts[index], rng) for index in np.flatnonzero(thick)]
        patches += [straight_patch(cuts[index]) for index in np.flatnonzero(~thick & ~tilted)]
        if slanting := [cuts[index] for index in np.flatnonzero(~thick & tilted)]:
            patches += tilted_patches(slanting, rng)
        batch = torch.stack(patches)
        return {
            "image": batch[:, :-1].flatten(1, 2),
            "label": regions_of(batch[:, -1, NEIGHBOURS // 2]),
        }

    def _cuts(self, rng: np.random.Generator) -> list[Cut]:
        cases = rng.choice(len(self._shares), self.batch_size, p=self._shares).tolist()
        axes = rng.choice(3, self.batch_size, p=_AXIS_SHARES)
        volumes = [self.volumes[case] for case in cases]
        places = np.array([self._place(self.volumes.files[case], rng) for case in cases])
        is_across = np.arange(3) == axes[:, None]
        sizes = np.where(is_across, NEIGHBOURS, self.side)
        jitter = np.where(is_across, _JITTER_SLICES, self.side // 5)
        last = np.array([volume.shape[1:] for volume in volumes]) - 1
        # Keep most of the patch in the brain's box: background teaches nothing.
        inset = np.minimum(sizes // 4, last // 2)
        centres = np.clip(places + rng.integers(-jitter, jitter + 1), inset, last - inset)
        starts = centres - sizes // 2
        ends = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        boxes = (tuple(map(slice, start, stop, strict=True)) for start, stop in ends)
        return list(map(Cut, volumes, boxes, axes.tolist(), places, strict=True))

    def _place(self, case: CachedVolume, rng: np.random.Generator) -> np.ndarray:
        if case.tissues and rng.random() < self.tumour_share:
            points = case.tissues[rng.integers(len(case.tissues))]
        else:
            points = case.bright if rng.random() < self.bright_share else case.brain
        return points[rng.integers(len(points))]
