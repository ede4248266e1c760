"""A volume bundle's training, written plainly in stock MONAI around the same network.

    python benchmarks/peers/stock_volumes.py RUN

It takes the cases, the network and the number of steps from a glioseg run, and does not validate.
"""

import json
import sys
from pathlib import Path

import torch
from monai import transforms as T
from monai.bundle import ConfigParser
from monai.data import CacheDataset, DataLoader, load_decathlon_datalist
from monai.engines import SupervisedTrainer
from monai.losses import DiceCELoss

KEYS = ("image", "label")
MODES = ("bilinear", "nearest")


def patches(size: int, count: int) -> list[T.Transform]:
    return [
        T.ConvertToMultiChannelBasedOnBratsClassesd("label"),
        T.CastToTyped("label", torch.float32),
        T.SpatialPadd(KEYS, (size, size, 3)),
        T.FgBgToIndicesd("label"),
        T.RandCropByPosNegLabeld(
            KEYS,
            "label",
            (size, size, 3),
            num_samples=count,
            fg_indices_key="label_fg_indices",
            bg_indices_key="label_bg_indices",
        ),
        T.SelectItemsd(KEYS),
        T.Lambdad(KEYS, (lambda x: x.movedim(3, 1).flatten(0, 1), lambda x: x[..., 1])),
        T.RandFlipd(KEYS, 0.5),
        T.RandAffined(KEYS, prob=0.6, rotate_range=0.4, scale_range=0.3, mode=MODES),
        T.RandBiasFieldd("image", prob=1),
        T.RandScaleIntensityd("image", 0.2, prob=1),
        T.RandGaussianNoised("image", prob=0.2),
    ]


def slices(size: int, count: int) -> list[T.Transform]:
    return [
        T.MapLabelValued("label", [4], [3]),
        T.ResizeWithPadOrCropd(KEYS, (size, size, -1)),
        T.RandSpatialCropSamplesd(KEYS, (size, size, 1), count),
        T.SqueezeDimd(KEYS, -1),
        T.RandFlipd(KEYS, 0.5, 0),
        T.Rand2DElasticd(KEYS, size // 4, (0, 1), prob=0.6, rotate_range=0.26, mode=MODES),
        T.RandScaleIntensityd("image", 0.15, prob=1),
    ]


def main(run: Path) -> None:
    config = ConfigParser(ConfigParser.load_config_file(run / "configs/train.json"))
    provenance = json.loads((run / "models/provenance.json").read_text())
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if provenance["bundle"] == "brats_multiclass":
        cut = slices(config["image_size"], config["batch_size"])
        loss = DiceCELoss(to_onehot_y=True, softmax=True)
    else:
        cut, loss = patches(config["patch_size"], config["batch_size"]), DiceCELoss(sigmoid=True)
    steps = [
        T.LoadImaged(KEYS, ensure_channel_first=True),
        T.NormalizeIntensityd("image", nonzero=True, channel_wise=True),
        T.CropForegroundd(KEYS, "image", lambda image: image != 0),
        *cut,
    ]
    items = load_decathlon_datalist(run / "split.json", True, "training")
    network = config.get_parsed_content("network_def").to(device)
    SupervisedTrainer(
        device,
        1,
        DataLoader(CacheDataset(items, T.Compose(steps), progress=False), shuffle=True),
        network,
        torch.optim.Adam(network.parameters(), 0.001),
        loss,
        epoch_length=provenance["steps_per_epoch"],
    ).run()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
