"""Batches of 2D patches, cut from cached volumes in all three planes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from monai.data import Dataset

from glioseg.pipeline.compute import world_size
from glioseg.pipeline.training.batches import Batch
from glioseg.pipeline.training.cache import CachedVolume, CachedVolumes, regions_of
from glioseg.pipeline.windows import window
from glioseg.transforms.core.geometry import Box
from glioseg.transforms.core.windows import NEIGHBOURS, with_side

_ROOM_TO_TURN = 4 / 3
_AXIS_SHARES = (0.3, 0.3, 0.4)  # the scouting pass is axial
_THICK_AXIS_SHARES = (0.1, 0.1, 0.8)  # most scanners' slices are axial
_THICKNESS_MM = (3, 7)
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
    ) -> None:
        self.dataset, self.steps = dataset, steps
        self.batch_size = max(batch_size // world_size(), 1)
        self.side = 2 * round(patch_size * _ROOM_TO_TURN / 2)
        self.tumour_share, self.bright_share = tumour_share, bright_share
        self.thick_share = thick_share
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
        cases = rng.choice(len(self._shares), self.batch_size, p=self._shares).tolist()
        images, depths = zip(*(self._patch(index, rng) for index in cases), strict=True)
        return {
            "image": torch.stack(images).flatten(1, 2),
            "label": regions_of(torch.stack(depths)),
        }

    def _patch(self, index: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a (C, NEIGHBOURS, S, S) image and its (S, S) depths."""
        axis, volume = int(rng.choice(3, p=_AXIS_SHARES)), self.volumes[index]
        box = self._box(self._place(self.volumes.files[index], rng), axis, volume.shape[1:], rng)
        patch = window(volume, box)
        image = patch[:-1]
        if rng.random() < self.thick_share:
            image = _thick_window(volume[:-1], box, rng) * (image != 0)
        return image.movedim(axis + 1, 1), patch[-1].select(axis, NEIGHBOURS // 2)

    def _place(self, case: CachedVolume, rng: np.random.Generator) -> np.ndarray:
        if case.tissues and rng.random() < self.tumour_share:
            return rng.choice(case.tissues[rng.integers(len(case.tissues))])
        return rng.choice(case.bright if rng.random() < self.bright_share else case.brain)

    def _box(
        self, place: np.ndarray, axis: int, shape: Sequence[int], rng: np.random.Generator
    ) -> Box:
        sizes, jitter, last = np.full(3, self.side), np.full(3, self.side // 5), np.array(shape) - 1
        sizes[axis], jitter[axis] = NEIGHBOURS, _JITTER_SLICES
        # Keep most of the patch in the brain's box: background teaches nothing.
        inset = np.minimum(sizes // 4, last // 2)
        starts = (
            np.clip(place + rng.integers(-jitter, jitter + 1), inset, last - inset) - sizes // 2
        )
        return tuple(map(slice, starts.tolist(), (starts + sizes).tolist()))


def _thick_window(volume: torch.Tensor, box: Box, rng: np.random.Generator) -> torch.Tensor:
    """Cut a box out of (C, X, Y, Z), as it would be if scanned in thick slices and resampled."""
    axis, thickness = int(rng.choice(3, p=_THICK_AXIS_SHARES)), rng.uniform(*_THICKNESS_MM)
    margin = math.ceil(1.5 * thickness)
    side = slice(box[axis].start - margin, box[axis].stop + margin)
    places = np.arange(side.stop - side.start)
    centres = np.arange(-rng.uniform(0, thickness), len(places) + thickness, thickness)
    distances = np.abs(places[:, None] - centres)
    averaging = np.clip((thickness + 1) / 2 - distances, 0, 1) / thickness
    interpolating = np.clip(1 - distances[margin:-margin] / thickness, 0, 1)
    weights = torch.tensor(interpolating @ averaging.T, dtype=torch.float32).to(volume.device)
    wide = window(volume, with_side(box, axis, side))
    thick = wide.movedim(axis + 1, -1).float() @ weights.T
    return thick.movedim(-1, axis + 1).to(volume.dtype)
