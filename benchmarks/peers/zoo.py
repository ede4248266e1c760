"""The MONAI zoo's BraTS inference recipe (bundle 0.5.2), from stock parts, with random weights.

python benchmarks/peers/zoo.py DATA OUT
"""

import sys
from pathlib import Path

import torch
from monai import transforms as T
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator
from monai.inferers import SlidingWindowInferer
from monai.networks.nets import SegResNet


def to_labels(regions: torch.Tensor) -> torch.Tensor:
    core, whole, enhancing = regions[:, None] > 0
    return torch.where(enhancing, 4, torch.where(core, 1, torch.where(whole, 2, 0)))


def main(data: Path, out: Path, window: tuple[int, ...]) -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    items = [
        {"image": [next(case.glob(f"*_{name}.nii.gz")) for name in ("t1ce", "t1", "t2", "flair")]}
        for case in sorted(data.glob("*/"))
    ]
    preprocessing = T.Compose(
        [T.LoadImaged("image"), T.NormalizeIntensityd("image", nonzero=True, channel_wise=True)]
    )
    postprocessing = T.Compose(
        [
            T.Activationsd("pred", sigmoid=True),
            T.AsDiscreted("pred", threshold=0.5),
            T.Lambdad("pred", to_labels),
            T.SaveImaged("pred", output_dir=out, output_dtype="uint8", separate_folder=False),
        ]
    )
    network = SegResNet(
        blocks_down=(1, 2, 2, 4),
        blocks_up=(1, 1, 1),
        init_filters=16,
        in_channels=4,
        out_channels=3,
    )
    # Random weights would give a noisy mask, which is unfairly slow to compress.
    torch.nn.init.constant_(network.conv_final[-1].conv.bias, -10)
    SupervisedEvaluator(
        device,
        DataLoader(Dataset(items, preprocessing), num_workers=4 if device.type == "cuda" else 0),
        network.to(device),
        inferer=SlidingWindowInferer(window, overlap=0.5),
        postprocessing=postprocessing,
        amp=device.type == "cuda",
    ).run()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), tuple(map(int, sys.argv[3:])) or (240, 240, 160))
