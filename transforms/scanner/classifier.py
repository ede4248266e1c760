"""What a scan looks like, by a small network that sees a few axial slices.

`classifier.md` is the network's card, and `glioseg.pipeline.training.classifier` trains it.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from glioseg.transforms.core.runtime import open_session
from glioseg.transforms.core.sequences import SEQUENCES, TITLES
from glioseg.transforms.scanner.outline import Outline, plane_counts, solid_box

KINDS = (*SEQUENCES, "other")
SUBJECTS = ("human", "phantom", "object")  # a phantom is one of glioseg's own synthetic brains
SIDE = 96  # of a thumbnail, in pixels
_DEPTHS = np.linspace(0.22, 0.68, 8)  # below the top of the head, in widths of the head
_MAX_LABEL = 10


@dataclass(frozen=True)
class Look:
    """What a scan looks like.

    Attributes:
        kinds: the log-probability of each of `KINDS`.
        skull: the probability that the skull is on.
        subject: one of `SUBJECTS`.
        is_mask: whether it holds labels in place of intensities.
    """

    kinds: dict[str, float]
    skull: float
    subject: str
    is_mask: bool = False

    @property
    def kind(self) -> str:
        return "other" if self.is_mask else max(self.kinds, key=self.kinds.__getitem__)

    @property
    def contrast(self) -> float:
        """Return the log-odds of T1ce against T1."""
        return self.kinds["t1ce"] - self.kinds["t1"]

    def family(self, kind: str) -> float:
        """Return the probability of a kind, counting T1 and T1ce as one."""
        members = ("t1", "t1ce") if kind in ("t1", "t1ce") else (kind,)
        return 0.0 if self.is_mask else float(sum(np.exp(self.kinds[name]) for name in members))

    def __str__(self) -> str:
        if self.is_mask:
            return "a mask"
        if self.kind == "other":
            return "none of the four sequences (a map, a subtraction or a T2* scan, perhaps)"
        return f"a {TITLES[self.kind]} scan"


def look_at(outline: Outline) -> Look:
    """Classify a scan, averaging the network's answers over eight slices."""
    (logits,) = _session().run(None, {"slices": thumbnails(outline, _DEPTHS)[:, None]})
    kinds, subjects, (skull,) = np.split(logits.mean(axis=0), [len(KINDS), -1])
    return Look(
        dict(zip(KINDS, (kinds - np.logaddexp.reduce(kinds)).tolist(), strict=True)),
        float(np.exp(-np.logaddexp(0, -skull))),
        SUBJECTS[subjects.argmax()],
        _is_mask(outline.sample[outline.box]),
    )


def thumbnails(outline: Outline, depths: np.ndarray, frame: Outline | None = None) -> np.ndarray:
    """Return axial slices as (N, SIDE, SIDE) float32, from 0 to about 1.

    They are stretched to the head's own box, so a wrong voxel size does not change them.

    Args:
        outline: of the scan.
        depths: (N,) below the head's top, as shares of its width or height, whichever is less.
            Counting from the top keeps the slices in the brain however much neck there is.
        frame: of another scan on the same grid, whose box is to be used.
    """
    frame = frame or outline
    tissue, heights = frame.tissue, frame.box[2]
    extent_mm = tissue.grid.cropped(frame.box).extent_mm
    reach = min(extent_mm[2], extent_mm[:2].min()) / tissue.grid.spacing_mm[2]
    upper = slice(max(int(heights.stop - 0.7 * reach), 0), heights.stop)
    box = frame.in_scan(solid_box(plane_counts(tissue.voxels[..., upper])))
    planes = np.rint((heights.stop - 0.5 - depths * reach) * frame.steps[2]).astype(int)
    planes = np.clip(planes, 0, frame.scan.grid.shape[2] - 1)
    # Four points for each pixel, so that thin bright vessels are not missed by chance.
    centres = (np.arange(2 * SIDE) + 0.5) / (2 * SIDE)
    x, y = ((side.start + centres * (side.stop - side.start)).astype(int) for side in box[:2])
    points = outline.above_black(np.stack([outline.scan.voxels[..., z][x][:, y] for z in planes]))
    rows = points[:, ::2] + points[:, 1::2]
    slices = np.maximum(rows[..., ::2] + rows[..., 1::2], 0)
    values = np.sort(slices[:, ::2, ::2], axis=None)
    return np.minimum(slices / (values[-values.size // 100] or 1), 2)


def _is_mask(sample: np.ndarray) -> bool:
    """Tell whether a scan holds one value, or only small whole numbers."""
    values = sample[sample != 0]
    if not values.size:  # so small a mask that the sample missed it
        return True
    low, high = values.min(), values.max()
    return bool(low == high or (low > 0 and high <= _MAX_LABEL and not (values % 1).any()))


@cache
def _session() -> Any:
    # One thread: the network is tiny, and runs beside the previous case's segmentation.
    return open_session((files(__package__) / "classifier.onnx").read_bytes(), threads=1)
