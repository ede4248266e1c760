"""Train nnU-Net v2's 2D configuration for a fixed CPU time, on the cases of a glioseg run.

Run it with the Python of an environment that holds nnunetv2; it does not import glioseg:

    python benchmarks/peers/nnunet_2d.py RUN OUT --minutes 12
    glioseg evaluate OUT/predictions RUN/split.json --prediction-labels brats2023 -o OUT/scores

The cases need all four sequences, and BraTS's labels of 2020 or 2023. Planning, preprocessing and
prediction are off the clock.
"""

import argparse
import json
import os
import time
from pathlib import Path

import nibabel as nib
import numpy as np

DATASET = "Dataset001_BraTS"
SEQUENCES = ("t1ce", "t1", "t2", "flair")


def write_raw_dataset(run: Path, raw: Path) -> None:
    """Lay a run's cases out as nnU-Net wants them, with regions as in its BraTS recipe."""
    split = json.loads((run / "split.json").read_text())
    for folder, side in (("imagesTr", "training"), ("imagesTs", "validation")):
        (raw / folder).mkdir(parents=True)
        (raw / "labelsTr").mkdir(exist_ok=True)
        for entry in split[side]:
            scans = dict(zip(entry["sequences"], entry["image"], strict=True))
            for channel, name in enumerate(SEQUENCES):
                (raw / folder / f"{entry['case']}_{channel:04}.nii.gz").symlink_to(
                    run / scans[name]
                )
            if side == "training":
                mask = nib.load(run / entry["label"])
                labels = np.minimum(np.asarray(mask.dataobj), 3).astype(np.uint8)
                target = raw / "labelsTr" / f"{entry['case']}.nii.gz"
                nib.save(nib.Nifti1Image(labels, mask.affine), target)
    description = {
        "channel_names": dict(enumerate(SEQUENCES)),
        "labels": {"background": 0, "whole": [1, 2, 3], "core": [1, 3], "enhancing": [3]},
        "regions_class_order": [2, 1, 3],
        "numTraining": len(list((raw / "labelsTr").iterdir())),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(description))


def train(minutes: float, batch_size: int, threads: int) -> str:
    """Run nnU-Net's own training step, with its polynomial schedule laid over the clock."""
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    os.environ.update(nnUNet_n_proc_DA="0")  # augment in this process: no core is spare
    trainer = get_trainer_from_args(DATASET, "2d", "all", device=torch.device("cpu"))
    # The planned batch of about 100 slices would leave a few dozen steps in that time.
    trainer.configuration_manager.configuration["batch_size"] = batch_size
    trainer.on_train_start()
    torch.set_num_threads(threads)
    trainer.on_train_epoch_start()
    start, steps = time.process_time(), 0
    while (done := (time.process_time() - start) / (60 * minutes)) < 1:
        trainer.optimizer.param_groups[0]["lr"] = trainer.initial_lr * (1 - done) ** 0.9
        loss = trainer.train_step(next(trainer.dataloader_train))["loss"]
        steps += 1
        print(f"step {steps}, {done:.0%} of the time, loss {loss:.3f}", flush=True)
    trainer.save_checkpoint(f"{trainer.output_folder}/checkpoint_final.pth")
    return trainer.output_folder_base


def predict(model: str, images: Path, out: Path) -> None:
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(
        use_mirroring=False, perform_everything_on_device=False, device=torch.device("cpu")
    )
    predictor.initialize_from_trained_model_folder(model, ["all"])
    out.mkdir(exist_ok=True)
    predictor.predict_from_files_sequential(str(images), str(out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=12)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=4)
    args = parser.parse_args()
    for name in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{name}"] = str(args.out / name)

    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning

    raw = args.out / "raw" / DATASET
    if not raw.exists():
        write_raw_dataset(args.run.resolve(), raw)
        planning.extract_fingerprints([1], num_processes=2)
        planning.plan_experiments([1])
        planning.preprocess([1], configurations=["2d"], num_processes=[2])
    model = train(args.minutes, args.batch_size, args.threads)
    predict(model, raw / "imagesTs", args.out / "predictions")


if __name__ == "__main__":
    main()
