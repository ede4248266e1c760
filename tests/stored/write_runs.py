"""Write runs.tar.xz. Run it with glioseg 0.1.0 installed: the tests open what that release wrote.

The archive holds four small phantoms; a finished and an interrupted run of two bundles; the masks
of the finished ones; and a cross-validation that was interrupted in its second fold.
"""

import shutil
import tarfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np

import glioseg
from glioseg.pipeline.phantoms import write_phantoms
from glioseg.pipeline.training.checkpoints import Checkpoints

ROOT = Path("/tmp/glioseg-0.1.0")  # the files hold this path; the tests put their own in its place
SMALL = {"features": [4] * 6, "learning_rate": 0.03, "sequences": "flair", "precision": "float32"}
RUNS = {
    "slice": {"bundle": "brats_middle_slice", "epochs": 30, "val_interval": 10, "image_size": 32},
    "volume": {"epochs": 3, "steps_per_epoch": 40, "batch_size": 8, "patch_size": 48},
}
SHORT = {"epochs": 2, "val_interval": 1}


def interrupted_after(epochs):
    add, done = Checkpoints.add, []

    def interrupting(self, row):
        add(self, row)
        done.append(row)
        if len(done) == epochs:
            self.save()
            raise KeyboardInterrupt

    return patch.object(Checkpoints, "add", interrupting)


def main():
    shutil.rmtree(ROOT, ignore_errors=True)
    data = write_phantoms(ROOT / "data", 4, (48, 56, 40))
    for path in data.glob("*/*_t[12]*"):
        path.unlink()
    for path in data.glob("*/*_flair*"):  # 8 bits take half the room
        image = nib.load(path)
        nib.save(nib.Nifti1Image(np.ceil(image.get_fdata() / 16).astype("u1"), image.affine), path)
    for name, settings in RUNS.items():
        run = glioseg.train(data, ROOT / name, **SMALL | settings)
        masks = ROOT / f"{name}_masks"
        glioseg.segment_cases(data, masks, model=run, report=False, precision="float32")
        (run / "checkpoint.pt").unlink()
        short = SMALL | settings | SHORT | ({"steps_per_epoch": 3} if name == "volume" else {})
        with interrupted_after(1), suppress(KeyboardInterrupt):
            glioseg.train(data, ROOT / f"{name}_interrupted", **short)
    whole = glioseg.train(data, ROOT / "whole", **SMALL | RUNS["slice"] | SHORT)
    shutil.move(whole / "history.csv", ROOT / "slice_uninterrupted.csv")
    with interrupted_after(3), suppress(KeyboardInterrupt):
        glioseg.study("folds", data, ROOT / "study", folds=3, **SMALL | RUNS["slice"] | SHORT)
    for pattern in ("whole", "**/tensorboard", "**/.cache"):
        for folder in list(ROOT.glob(pattern)):
            shutil.rmtree(folder)
    with tarfile.open(Path(__file__).with_name("runs.tar.xz"), "w:xz") as archive:
        archive.add(ROOT, ".")


if __name__ == "__main__":
    main()
