"""Train the network that tells what a scan is, and write it as ONNX.

python -m glioseg.pipeline.training.classifier --brains DATA... --heads DATA... -o FILE
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.find import find_cases
from glioseg.pipeline.cases.splits import split_cases
from glioseg.pipeline.progress import progress
from glioseg.pipeline.training.classifier_examples import (
    Answer,
    Examples,
    real_examples,
    with_synthetic_examples,
)
from glioseg.transforms.scanner.classifier import KINDS, SIDE, SUBJECTS

_LAYERS = ((16, 2), (32, 2), (32, 1), (48, 2), (64, 1), (96, 2))  # channels and stride
_BATCH = 32
_KIND_SHARES = {"t1": 1.3, "t1ce": 1.3, "flair": 1.0, "t2": 0.8, "other": 0.5, None: 0.6}


class ScanClassifier(nn.Module):
    """Maps (N, 1, SIDE, SIDE) slices to (N, 9) logits: of `KINDS`, `SUBJECTS` and the skull."""

    def __init__(self) -> None:
        super().__init__()
        self.features, width = nn.Sequential(), 1
        for channels, stride in _LAYERS:
            convolution = nn.Conv2d(width, channels, 3, stride, 1, bias=False)
            self.features.extend([convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)])
            width = channels
        self.answers = nn.Linear(2 * width, len(KINDS) + len(SUBJECTS) + 1)

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        maps = self.features(slices)
        return self.answers(torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1))


def train_classifier(examples: Examples, steps: int) -> ScanClassifier:
    """Return the network after so many batches; the same examples give the same weights."""
    torch.manual_seed(0)
    network = ScanClassifier().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, steps, pct_start=0.1)
    for slices, answers in progress(_batches(examples, steps), steps, "Training", unit="step"):
        skull = torch.tensor([answer.skull for answer in answers])
        logits = network(_varied(slices, skull)).split([len(KINDS), len(SUBJECTS), 1], dim=1)
        kinds = torch.tensor(
            [[answer.kind in (kind, None) for kind in KINDS] for answer in answers]
        )
        subjects = torch.tensor([SUBJECTS.index(answer.subject) for answer in answers])
        loss = (
            functional.cross_entropy(logits[0], kinds / kinds.sum(dim=1, keepdim=True))
            + 0.5 * functional.cross_entropy(logits[1], subjects)
            + 0.5 * functional.binary_cross_entropy_with_logits(logits[2][:, 0], skull.float())
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def write_classifier(network: ScanClassifier, path: Path) -> None:
    """Write the network as an ONNX graph that takes any number of slices."""
    torch.onnx.export(
        network,
        (torch.zeros(2, 1, SIDE, SIDE),),
        path,
        input_names=["slices"],
        output_names=["logits"],
        dynamic_axes={"slices": {0: "n"}, "logits": {0: "n"}},
        dynamo=False,
    )


def _batches(examples: Examples, steps: int) -> Iterator[tuple[torch.Tensor, list[Answer]]]:
    """Draw each answer by a fixed share, so that neither skull nor kind gives the other away."""
    rng, answers = np.random.default_rng(0), list(examples)
    shares = np.array(
        [_KIND_SHARES[a.kind] * (1 if a.subject == "human" else 0.12) for a in answers]
    )
    shares *= [4 if a.kind is None and not a.skull else 0.7 if a.skull else 1 for a in answers]
    for _ in range(steps):
        drawn = [answers[i] for i in rng.choice(len(answers), _BATCH, p=shares / shares.sum())]
        slices = [examples[answer][rng.integers(len(examples[answer]))] for answer in drawn]
        yield torch.from_numpy(np.stack(slices)[:, None]).float(), drawn


def _draw(low: float, high: float, chance: float = 1.0, otherwise: float = 0.0) -> torch.Tensor:
    """Return (N, 1, 1, 1): a uniform number for some of the batch, and a default elsewhere."""
    values, lots = torch.rand(2, _BATCH, 1, 1, 1)
    return torch.where(lots < chance, low + (high - low) * values, otherwise)


def _varied(slices: torch.Tensor, skull: torch.Tensor) -> torch.Tensor:
    """Vary framing, sharpness, contrast and background, none of which may decide an answer."""
    slices = _reframed(slices.rot90(int(torch.randint(4, ())), (2, 3)), skull)
    for kernel in ((5, 1), (1, 3), (3, 1)):  # thick slices in another plane, and large pixels
        padding = (kernel[0] // 2, kernel[1] // 2)
        blurred = functional.avg_pool2d(slices, kernel, 1, padding)
        slices = slices.lerp(blurred, _draw(0.3, 1, 0.15))
    bias = functional.interpolate(torch.randn(_BATCH, 1, 3, 3), SIDE, mode="bilinear")
    slices = (slices - _draw(0, 0.2, 0.25)).clamp(min=0) ** _draw(0.7, 1.4)
    slices = slices * (bias * _draw(0, 0.2)).exp() * _draw(0.8, 1.3)
    slices = slices * (slices > _draw(0.03, 0.12, 0.3))  # heads without any noise in the air
    noisy = slices + torch.randn_like(slices) * _draw(0, 0.04, 0.5)  # and brains with it
    return (noisy + _draw(0, 0.05, 0.15)).clamp(0, 2)


def _reframed(slices: torch.Tensor, skull: torch.Tensor) -> torch.Tensor:
    """Flip, turn and zoom. Some slices lose a side, and some brains all of their surface."""
    angle, zoom = _draw(-0.35, 0.35, 0.5), _draw(0.92, 1.25, 0.5, 1)
    zoom = zoom * torch.where(skull.view(-1, 1, 1, 1), 1, _draw(0.35, 0.6, 0.05, 1))
    kept = _draw(0.5, 0.9, 0.08, 1)
    across, along = zoom * kept * _draw(-1, -1, 0.5, 1), zoom
    cos, sin = angle.cos(), angle.sin()
    entries = [across * cos, -along * sin, 1 - kept, across * sin, along * cos, 0 * kept]
    points = functional.affine_grid(torch.cat(entries, 1).view(-1, 2, 3), list(slices.shape), False)
    return functional.grid_sample(slices, points, align_corners=False)


def training_cases(folders: Iterable[Path]) -> list[Case]:
    """Return the folders' cases, but for the whole-volume split's validation patients."""
    cases = [case for folder in folders for case in find_cases(folder).cases]
    return split_cases(cases, "whole_volume")["training"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the network that tells what a scan is.")
    for name, meaning in (("brains", "without skulls"), ("heads", "with their skulls on")):
        parser.add_argument(
            f"--{name}", type=Path, nargs="+", required=True, help=f"folders of cases {meaning}"
        )
    parser.add_argument("--steps", type=int, default=12_000, help="how many batches to train on")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the ONNX file to write")
    args = parser.parse_args()
    real = real_examples(training_cases(args.brains), training_cases(args.heads))
    write_classifier(train_classifier(with_synthetic_examples(real), args.steps), args.output)


if __name__ == "__main__":
    main()
