"""Paper 1's recipe, written plainly in stock MONAI.

    python benchmarks/peers/stock_training.py RUN/split.json OUT.json EPOCHS [--same-network]

It trains on a glioseg run's split, and writes each epoch's pooled validation Dice.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai import transforms as T
from monai.data import CacheDataset, DataLoader, load_decathlon_datalist
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.handlers import ConfusionMatrix, ValidationHandler, from_engine
from monai.networks.nets import BasicUNet
from monai.utils import set_determinism

KEYS = ("image", "label")


def cached_slices(items: list[dict[str, Any]]) -> CacheDataset:
    flair = [
        {"image": i["image"][i["sequences"].index("flair")], "label": i["label"]} for i in items
    ]
    steps = [
        T.LoadImaged(KEYS, ensure_channel_first=True),
        T.Lambdad(KEYS, lambda volume: volume[..., volume.shape[-1] // 2]),
        T.ScaleIntensityd("image"),
        T.AsDiscreted("label", threshold=0.5),
        T.Resized(KEYS, (128, 128), mode=("bilinear", "nearest-exact")),
    ]
    return CacheDataset(flair, T.Compose(steps), progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split")
    parser.add_argument("out", type=Path)
    parser.add_argument("epochs", type=int)
    parser.add_argument("--same-network", action="store_true", help="batch norm and ReLU, as ours")
    args = parser.parse_args()
    set_determinism(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    training, validation = (
        cached_slices(load_decathlon_datalist(args.split, True, side))
        for side in ("training", "validation")
    )
    ours = {"act": ("relu", {"inplace": True}), "norm": "batch", "bias": False}
    network = BasicUNet(2, 1, 1, **(ours if args.same_network else {})).to(device)
    dice = ConfusionMatrix(True, "f1 score", output_transform=from_engine(["pred", "label"]))
    evaluator = SupervisedEvaluator(
        device,
        DataLoader(validation, batch_size=32),
        network,
        postprocessing=T.AsDiscreted("pred", threshold=0),
        key_val_metric={"dice": dice},
    )
    scores = []
    evaluator.add_event_handler(Events.COMPLETED, lambda e: scores.append(e.state.metrics["dice"]))
    SupervisedTrainer(
        device,
        args.epochs,
        DataLoader(training, batch_size=32, shuffle=True),
        network,
        torch.optim.Adam(network.parameters(), 0.001),
        torch.nn.BCEWithLogitsLoss(),
        train_handlers=[ValidationHandler(1, evaluator)],
    ).run()
    args.out.write_text(json.dumps(scores))


if __name__ == "__main__":
    main()
