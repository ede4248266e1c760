"""The slices that the scan classifier learns from: real ones, and simulations of what is rare."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.phantoms import make_phantom
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.scans import read_scans
from glioseg.transforms.core.sequences import SEQUENCES
from glioseg.transforms.scanner.classifier import SIDE, thumbnails
from glioseg.transforms.scanner.outline import outline_of

_DEPTHS = np.linspace(0.14, 0.8, 20)
_OTHER_PLANES = (np.eye(4)[[2, 1, 0, 3]], np.eye(4)[[0, 2, 1, 3]])
_PHANTOM_SHAPES = ((80, 96, 64), (80, 80, 56), (40, 48, 32), (140, 160, 100))


class Answer(NamedTuple):
    kind: str | None  # None for an object, which is of no kind
    subject: str
    skull: bool


Examples = dict[Answer, list[np.ndarray]]  # (SIDE, SIDE) float16 slices


def real_examples(brains: Iterable[Case], heads: Iterable[Case]) -> Examples:
    """Return slices of real scans, and of other kinds of scan that are simulated from them."""
    rng = np.random.default_rng(0)
    examples: Examples = defaultdict(list)
    for skull, cases in ((False, brains), (True, heads)):
        for case in cases:
            slices = _case_slices(read_scans(case.images, case.sequences, SEQUENCES).volumes)
            for name, stack in slices.items():
                examples[Answer(name, "human", skull)] += list(stack.astype(np.float16))
            if len(slices) == len(SEQUENCES) and not skull:
                examples[Answer("other", "human", False)] += _other_kinds(slices, rng)
    return dict(examples)


def with_synthetic_examples(real: Examples, count: int = 600) -> Examples:
    """Add phantoms, objects that are no brain, and skulls around brains that have none."""
    rng = np.random.default_rng(0)
    examples = defaultdict(list, {answer: list(slices) for answer, slices in real.items()})
    for seed, shape in enumerate(_PHANTOM_SHAPES * (count // 200), 1000):
        images = make_phantom(seed, shape)
        scans = {name: Volume(images[name].get_fdata(), images[name].affine) for name in SEQUENCES}
        for name, stack in _case_slices(scans).items():
            examples[Answer(name, "phantom", False)] += list(stack.astype(np.float16))
    examples[Answer(None, "object", False)] = [_object(rng) for _ in range(2 * count)]
    # Heads with T2 scans are rare. Every kind gets borrowed skulls, or those would signal T2.
    heads = [head for answer, slices in real.items() if answer.skull for head in slices]
    for answer, slices in [pair for pair in examples.items() if not pair[0].skull]:
        for _ in range(count if answer.subject == "human" else count // 6):
            drawn = answer.subject != "human" or rng.random() < 0.25
            brain, head = slices[rng.integers(len(slices))], heads[rng.integers(len(heads))]
            dressed = _in_drawn_skull(brain, rng) if drawn else _in_real_skull(brain, head, rng)
            examples[answer._replace(skull=True)].append(dressed.astype(np.float16))
    return dict(examples)


def _case_slices(scans: dict[str, Volume]) -> dict[str, np.ndarray]:
    """Return each sequence's (N, SIDE, SIDE), at the same places where they share a grid."""
    slices = defaultdict(list)
    thin = all(scan.grid.spacing_mm.max() < 1.5 for scan in scans.values())
    # A header may name the axes wrongly, so a few slices are sagittal or coronal.
    views = [(np.eye(4), _DEPTHS), *((turn, _DEPTHS[6::8]) for turn in _OTHER_PLANES if thin)]
    for turn, depths in views:
        outlines = {
            name: outline_of(Volume(v.voxels, turn @ v.affine)) for name, v in scans.items()
        }
        first = next(iter(outlines.values()))
        for name, outline in outlines.items():
            shared = outline.scan.grid.same_voxels(first.scan.grid)
            slices[name].append(thumbnails(outline, depths, first if shared else None))
    return {name: np.concatenate(parts) for name, parts in slices.items()}


def _other_kinds(slices: dict[str, np.ndarray], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield a rough likeness of a map, or of a T2* scan, for each slice of a stripped brain."""
    brains = slices["t1"] > 0.02
    scaled = [slices[name] / np.median(slices[name][brains]) for name in ("t1", "t1ce", "t2")]
    for brain, t1, t1ce, t2 in zip(brains, *scaled, strict=True):
        white = expit((t1 - rng.uniform(0.95, 1.1)) * rng.uniform(15, 40))
        fluid, vessels = expit((t2 - 1.7) * 6), np.clip(t1ce - t1 - 0.1, 0, 1)
        likenesses = (
            np.abs(t1ce - t1),  # a subtraction
            rng.choice([white, (1 - white) * (1 - fluid), fluid]),  # a tissue's probability
            np.digitize(t1, [0, 0.7, 1.0]) * 1.0,  # a map of tissues
            ndimage.gaussian_filter(0.25 + 0.75 * fluid, 0.7) + 0.02 * _texture(rng, 0.6),  # ADC
            0.1 + white * expit(1.5 * _texture(rng, 2)),  # fractional anisotropy
            (0.8 + 0.1 * t2 + 0.04 * _texture(rng, 0.5)) * np.exp(-5 * vessels),  # T2*
        )
        yield _scaled(likenesses[rng.integers(len(likenesses))] * brain)


def _object(rng: np.random.Generator) -> np.ndarray:
    """Return a ball, a box or a field of noise, with some blobs in it, or bars across it."""
    x, y = np.meshgrid(*[np.linspace(-1.05, 1.05, SIDE)] * 2)
    power = rng.choice([2, 2, 2, 4, 30])
    inside = np.abs(x) ** power + np.abs(y) ** power < rng.choice([1, rng.uniform(0.5, 1), 9])
    image = np.ones((SIDE, SIDE))
    for _ in range(rng.integers(5)):
        (a, b), (width, length) = rng.uniform(-0.6, 0.6, 2), rng.uniform(0.05, 0.6, 2)
        image[np.hypot((x - a) / width, (y - b) / length) < 1] = rng.uniform(0, 2.5)
    image += rng.choice([0, 0.03, 0.1, 0.3]) * _texture(rng, rng.choice([0, 0.7, 1.5, 4]))
    bars = rng.random(SIDE) ** rng.choice([0, 0, 0, 0, 1, 8, 60])
    return _scaled(np.maximum(image, 0) * inside * bars)


def _in_real_skull(brain: np.ndarray, head: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a head's slice with another brain in place of its own."""
    head = head.astype(np.float32)
    cavity = ndimage.distance_transform_edt(ndimage.binary_fill_holes(np.pad(head > 0.08, 1)))
    cavity = cavity[1:-1, 1:-1] > rng.uniform(5, 8)
    if cavity.mean() < 0.2:  # the scalp has a gap
        return _in_drawn_skull(brain, rng)
    (box,) = ndimage.find_objects(cavity.astype(np.uint8))
    inner = np.zeros_like(head)
    solid = brain[ndimage.find_objects(np.uint8(brain >= 0.05 * brain.max()))[0]]
    inner[box] = ndimage.zoom(np.float32(solid), np.divide(inner[box].shape, solid.shape), order=1)
    return _scaled(np.where(cavity, inner * rng.uniform(0.5, 1.4), head))


def _in_drawn_skull(brain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a brain's slice inside a dark ring of bone and a bright one of scalp."""
    bone, scalp = rng.uniform(1.5, 5), rng.uniform(2, 5)
    padded = np.pad(brain.astype(np.float32), int(bone + scalp))
    distance = ndimage.distance_transform_edt(padded < 0.03)
    ring = (distance > bone) & (distance < bone + scalp)
    head = padded + ring * rng.uniform(0.4, 1.6) + (distance > 0) * (distance <= bone) * 0.03
    return _scaled(ndimage.zoom(head, SIDE / len(head), order=1))


def _texture(rng: np.random.Generator, blur: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), blur)
    return noise / noise.std()


def _scaled(image: np.ndarray) -> np.ndarray:
    return np.clip(image / (np.percentile(image, 99) or 1), 0, 2).astype(np.float16)
