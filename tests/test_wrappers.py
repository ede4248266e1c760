"""Our deterministic transforms among MONAI's own."""

import doctest
import importlib

import nibabel as nib
import numpy as np
import pytest
import torch
from monai import transforms as mt
from monai.bundle import ConfigParser
from monai.data import DataLoader, Dataset, MetaTensor, decollate_batch

import glioseg
from glioseg import transforms as gt
from glioseg.pipeline.phantoms import make_phantom
from glioseg.transforms.core.labels import UNKNOWN, parse_scheme
from glioseg.transforms.core.loading import load_scans, stacked_image
from glioseg.transforms.core.preprocessing import whole_volume_input
from tests.helpers import BUNDLES, SEQUENCES, dice, read, reoriented, scans_of, voxels

BOTH = ("image", "label")


@pytest.fixture(scope="module")
def phantom():
    return {name: reoriented(image, "PLS") for name, image in make_phantom(0).items()}


def item_of(phantom):
    return {name: phantom[name] for name in SEQUENCES} | {"label": phantom["seg"]}


@pytest.mark.parametrize(
    "stock",
    [
        mt.Flipd(BOTH, spatial_axis=0),
        mt.CenterSpatialCropd(BOTH, (70, 80)),
        mt.Rotate90d(BOTH),
        mt.SpatialPadd(BOTH, (150, 120), method="end"),
        mt.Rotated(BOTH, 0.5, mode="nearest"),
        mt.Spacingd(BOTH, (0.5, 0.7), mode="nearest"),
        mt.Orientationd(BOTH, "PL", labels=None),
    ],
    ids=lambda stock: type(stock).__name__,
)
def test_a_stock_transform_after_the_slice_leaves_the_mask_in_place(stock, phantom):
    steps = [gt.LoadImageSequencesd(), gt.MiddleSliced(BOTH), stock]
    data = mt.Compose(steps)(item_of(phantom))
    mask = gt.RestoreMaskd(["WT"])({**data, "pred": data["label"].as_tensor() > 0})["pred"]
    truth = phantom["seg"].slicer[:, :, 32:33]
    assert mask.affine.numpy() == pytest.approx(truth.affine)
    assert dice(mask[0].numpy() > 0, voxels(truth) > 0) > 0.95


def test_a_mask_returns_to_the_file_that_monai_loaded_and_turned(phantoms):
    path = phantoms / "phantom_000/phantom_000_seg.nii.gz"
    steps = [
        mt.LoadImaged("image", ensure_channel_first=True),
        mt.Orientationd("image", "SAL", labels=None),
        gt.CropBraind("image"),
        mt.Flipd("image", 1),
    ]
    data = mt.Compose(steps)({"image": path})
    mask = gt.RestoreMaskd(["WT"], keys="guess")({**data, "guess": data["image"] > 0})["guess"]
    assert np.array_equal(mask[0], voxels(path) > 0)


@pytest.mark.parametrize("spacing_mm", [1, 2])
def test_invertd_undoes_the_whole_volume_recipe_after_a_loader(spacing_mm):
    phantom = {
        k: reoriented(v, "SAL") for k, v in make_phantom(1, (41, 47, 35), spacing_mm).items()
    }
    recipe = gt.whole_volume_preprocessing()
    (data,) = decollate_batch(next(iter(DataLoader(Dataset([item_of(phantom)], recipe)))))
    pred = mt.Invertd("pred", recipe, "image")({**data, "pred": data["label"]})["pred"]
    assert pred.affine.numpy() == pytest.approx(phantom["seg"].affine)
    assert np.array_equal(pred[1], voxels(phantom["seg"]) > 0)


def test_invertd_puts_the_middle_slice_back_in_its_volume(phantom):
    recipe = gt.middle_slice_preprocessing()
    data = recipe(item_of(phantom))
    invert = mt.Invertd("pred", recipe, "image", nearest_interp=False)
    pred = invert({**data, "pred": data["label"].float()})["pred"]
    assert pred.shape[1:] == phantom["seg"].shape
    assert pred.affine.numpy() == pytest.approx(phantom["seg"].affine)
    assert pred[0, :, :, 32].sum() == pytest.approx(pred.sum())
    assert dice(pred[0, :, :, 32].numpy() > 0.5, voxels(phantom["seg"])[:, :, 32] > 0) > 0.97


def test_the_plain_functions_give_the_recipe_s_very_image():
    item = item_of(make_phantom(1, (41, 47, 35), 1.7))
    image = whole_volume_input(stacked_image(load_scans(item, SEQUENCES), SEQUENCES, crop=True))
    expected = gt.whole_volume_preprocessing()(item)["image"]
    assert np.array_equal(image.voxels, expected)
    assert np.array_equal(image.affine, expected.affine)


def test_the_loader_takes_other_keys(phantoms):
    scans = scans_of(phantoms / "phantom_000")
    mask = phantoms / "phantom_000/phantom_000_seg.nii.gz"
    data = gt.LoadImageSequencesd(["t2"], keys=("mri", "seg"))({"mri": scans["t2"], "seg": mask})
    assert np.array_equal(data["mri"][0], nib.load(scans["t2"]).get_fdata())
    assert np.array_equal(data["seg"][0], voxels(mask))


def test_a_binary_mask_leaves_core_and_enhancement_unknown():
    item = {"label": MetaTensor(torch.tensor([[[0, 1]]])), "label_scheme": "binary"}
    regions = gt.LabelsToRegionsd("label")(item)["label"]
    assert regions[:, 0].tolist() == [[0, UNKNOWN], [0, 1], [0, UNKNOWN]]


@pytest.mark.parametrize("module", ["brain", "load", "middle_slice", "regions", "restore"])
def test_the_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"glioseg.transforms.{module}"))
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("name", BUNDLES)
def test_what_monai_label_reads_describes_the_mask(name, phantom):
    root = glioseg.find_bundle(name)
    parser = ConfigParser(read(root / "configs/inference.json"))
    stack = np.stack([voxels(phantom[sequence]) for sequence in SEQUENCES[::-1]], axis=3)
    request = {
        "image": nib.Nifti1Image(stack, phantom["t1"].affine),
        "sequences": "FLAIR,T2,T1,T1ce",
    }
    assert parser["displayable_configs"].keys() == {"sequences"}
    data = parser.get_parsed_content("preprocessing")(request)
    restore = parser.get_parsed_content("postprocessing").transforms[-1]
    data = restore({**data, "pred": data["image"][: len(restore.regions)]})
    pred = read(root / "configs/metadata.json")["network_data_format"]["outputs"]["pred"]
    legend = {tissue: int(value) for value, tissue in pred["channel_def"].items() if int(value)}
    assert legend == parse_scheme(data["pred_scheme"]).legend
    assert tuple(data["image"].meta["spatial_shape"]) == data["pred"].shape[1:]
    assert np.array_equal(data["image"].meta["original_affine"], data["pred"].affine)
