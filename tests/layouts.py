"""Each function rewrites a BraTS 2020 case in one layout, and returns any --labels it needs."""

import json

import nibabel as nib
import numpy as np

from tests.helpers import SEQUENCES, save, scans_of, voxels

_DECATHLON = {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"}


def _read(case, necrosis=1, oedema=2, enhancing=4):
    mask = nib.load(next(case.glob("*_seg.nii.gz")))
    labels = np.uint8([0, necrosis, oedema, 0, enhancing])[voxels(mask)]
    return {name: voxels(path) for name, path in scans_of(case).items()}, labels, mask.affine


def _named(pattern, names, labels=None, **values):
    def write(case, root):
        scans, mask, affine = _read(case, **values)
        for name, content in zip(names, [*(scans[key] for key in SEQUENCES), mask], strict=True):
            path = root / pattern.format(name)
            save(path.with_name(path.name.lower()), content, affine).rename(path)
        return labels

    return write


def _decathlon(case, root):
    scans, mask, affine = _read(case, 2, 1, 3)
    stack = np.stack([scans[name] for name in ("flair", "t1", "t1ce", "t2")], axis=3)
    entry = {"image": "./imagesTr/BRATS_001.nii.gz", "label": "./labelsTr/BRATS_001.nii.gz"}
    save(root / entry["image"], np.float32(stack), affine)
    save(root / entry["label"], mask, affine)
    modality = dict(enumerate(["FLAIR", "T1w", "t1gd", "T2w"]))
    description = {"modality": modality, "labels": _DECATHLON, "training": [entry], "test": []}
    (root / "dataset.json").write_text(json.dumps(description))


def _nnunet(case, root):
    scans, mask, affine = _read(case, 2, 1, 3)
    order = ["T2", "FLAIR", "T1", "T1ce"]
    for channel, name in enumerate(order):
        save(root / f"imagesTr/case_1_{channel:04}.nii.gz", scans[name.lower()], affine)
    save(root / "labelsTr/case_1.nii.gz", mask, affine)
    labels = {name: int(value) for value, name in _DECATHLON.items()}
    description = {"channel_names": dict(enumerate(order)), "labels": labels}
    (root / "dataset.json").write_text(json.dumps(description))


_BRATS, _NEW = (*SEQUENCES, "seg"), ("t1c", "t1n", "t2w", "t2f", "seg")
_BIDS = [f"sub-1/ses-a/anat/sub-1_ses-a_{n}" for n in ("ce-gad_T1w", "T1w", "T2w", "FLAIR", "dseg")]
LAYOUTS = {
    "brats2018": _named("HGG/Brats18_2013_2_1/Brats18_2013_2_1_{}.nii.gz", _BRATS),
    "upper case": _named("BRATS2021_00001/BRATS2021_00001_{}.NII.GZ", [n.upper() for n in _BRATS]),
    "brats2023": _named("BraTS-GLI-00000-000/BraTS-GLI-00000-000-{}.nii.gz", _NEW, enhancing=3),
    "brats2024": _named("BraTS-GLI-00005-100/BraTS-GLI-00005-100-{}.nii.gz", _NEW, enhancing=3),
    "bids": _named("{}.nii.gz", [*_BIDS[:4], f"derivatives/tumour/{_BIDS[4]}"], "brats2020"),
    "hand-made": _named("Müller 1/{}.nii", ("T1_post", "T1", "t2", "flair", "gt"), "brats2020"),
    "by role": _named("{}/p1.nii", (*SEQUENCES, "labels"), "brats2020"),
    "decathlon": _decathlon,
    "nnunet": _nnunet,
}
