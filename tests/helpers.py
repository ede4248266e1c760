import json
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from nibabel import orientations

ROOT = Path(__file__).resolve().parents[1]
SEQUENCES = ("t1ce", "t1", "t2", "flair")
BUNDLES = ("brats_whole_volume", "brats_middle_slice", "brats_multiclass")
TORCHRUN = (
    *("-m", "torch.distributed.run", "--nproc-per-node=2"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
)
_SMALL = {"features": [16, 16, 16, 16, 16, 16], "learning_rate": 0.01, "val_interval": 1}
QUICK = {
    "brats_whole_volume": _SMALL
    | {"epochs": 2, "steps_per_epoch": 3, "batch_size": 8, "patch_size": 64},
    "brats_middle_slice": _SMALL
    | {"bundle": "brats_middle_slice", "epochs": 2, "batch_size": 2, "image_size": 64},
    "brats_multiclass": _SMALL
    | {"bundle": "brats_multiclass", "epochs": 2, "image_size": 80}
    | {"slices_per_case": 4, "val_slice_step": 1},
}


def save(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, np.eye(4) if affine is None else affine), path)
    return path


def voxels(image):
    return np.asanyarray((nib.load(image) if isinstance(image, Path) else image).dataobj)


def scans_of(folder):
    return {name: next(folder.glob(f"*_{name}.nii.gz")) for name in SEQUENCES}


def reoriented(image, codes):
    change = orientations.ornt_transform(
        orientations.io_orientation(image.affine), orientations.axcodes2ornt(codes)
    )
    return image.as_reoriented(change)


def in_ras(image):
    return voxels(nib.as_closest_canonical(nib.load(image) if isinstance(image, Path) else image))


def dice(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


def read(path):
    return json.loads(path.read_text())


def weights(run, name="model_final.pt"):
    return torch.load(run / "models" / name, weights_only=True)


def same_weights(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[key], other[key]) for key in one)


def python(*arguments, check=True, **options):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=280, **options)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def bundle_arguments(root, configs, **settings):
    files = [str(root / "configs" / name) for name in configs]
    flags = [f"--{key}={value}" for key, value in settings.items() if key != "bundle"]
    return ["-m", "monai.bundle", "run", f"--config_file={files}", f"--bundle_root={root}", *flags]


def kill_when(happened, *arguments):
    """Start Python, and send it SIGKILL as soon as `happened()`."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not happened():
                assert process.poll() is None, "it ended before it could be killed"
                time.sleep(0.002)
        finally:
            process.kill()
