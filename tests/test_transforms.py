import nibabel as nib
import numpy as np
import pytest
import torch
from monai import transforms as mt
from monai.data import DataLoader, Dataset, MetaTensor
from scipy import ndimage

from glioseg import InputError
from glioseg import transforms as gt
from glioseg.pipeline.phantoms import make_phantom
from tests.helpers import SEQUENCES, dice, in_ras, reoriented, save, scans_of, voxels


def item_of(phantom):
    return {name: phantom[name] for name in SEQUENCES} | {"label": phantom["seg"]}


@pytest.mark.parametrize("codes", ["LPS", "RAI", "SLA", "PIR"])
@pytest.mark.parametrize("height", [6, 7])
def test_the_middle_slice_is_chosen_by_anatomy(tmp_path, codes, height):
    upright = np.arange(4 * 5 * height, dtype=np.float32).reshape(4, 5, height)
    nib.save(reoriented(nib.Nifti1Image(upright, np.diag([1, 2, 3, 1])), codes), tmp_path / "a.nii")
    stock = mt.Compose(
        [mt.LoadImaged("image", ensure_channel_first=True), gt.MiddleSliced("image")]
    )
    assert np.array_equal(stock({"image": tmp_path / "a.nii"})["image"][0], upright[..., 3])


def test_a_slice_s_target_returns_to_its_place_unshifted():
    phantom = {k: reoriented(v, "ILP") for k, v in make_phantom(0, (240, 240, 9)).items()}
    data = gt.middle_slice_preprocessing()(item_of(phantom))
    assert data["image"].shape == data["label"].shape == (1, 128, 128)
    assert (data["image"].min(), data["image"].max()) == pytest.approx((0, 1), abs=0.1)
    mask = gt.to_nifti(gt.RestoreMaskd(["WT"])({**data, "pred": data["label"]})["pred"])
    truth = phantom["seg"].slicer[4:5]
    assert mask.affine == pytest.approx(truth.affine)
    assert dice(voxels(mask) > 0, voxels(truth) > 0) > 0.97
    centres = [ndimage.center_of_mass(voxels(image) > 0) for image in (mask, truth)]
    assert centres[0] == pytest.approx(centres[1], abs=0.3)


@pytest.mark.parametrize("codes", ["LPS", "SAR"])
@pytest.mark.parametrize("spacing_mm", [1, 2])
def test_a_volume_s_target_returns_as_its_labels(codes, spacing_mm):
    phantom = {
        k: reoriented(v, codes) for k, v in make_phantom(1, (41, 47, 35), spacing_mm).items()
    }
    data = gt.whole_volume_preprocessing()(item_of(phantom))
    mask = gt.to_nifti(gt.RestoreMaskd()({**data, "pred": data["label"].as_tensor()})["pred"])
    assert mask.get_data_dtype() == np.uint8
    assert np.array_equal(voxels(mask), voxels(phantom["seg"]))


def test_z_scores_match_monai():
    data = gt.LoadImageSequencesd()(item_of(make_phantom(0)))
    stock = mt.NormalizeIntensityd("image", nonzero=True, channel_wise=True)
    ours = gt.ZScoreBraind("image")(data)["image"]
    assert torch.allclose(ours, stock(data)["image"], atol=1e-4)


def test_sequences_are_stacked_by_name_not_by_order(phantoms):
    scans = scans_of(phantoms / "phantom_000")
    image = gt.LoadImageSequencesd()({"image": sorted(scans.values())})["image"]
    assert np.array_equal(image, [voxels(scans[name]) for name in SEQUENCES])


def test_an_undeclared_stack_is_refused(tmp_path):
    path = save(tmp_path / "stack.nii", np.ones((4, 4, 4, 4), np.int16))
    with pytest.raises(InputError, match="Can't tell the sequences"):
        gt.LoadImageSequencesd()({"image": path})


def test_a_sequence_on_another_grid_is_resampled_through_its_affine():
    phantom = make_phantom(0)
    other = reoriented(phantom["t2"].slicer[3:, ::2, 1:-1], "PSR")
    image = gt.LoadImageSequencesd(["flair", "t2"])({"flair": phantom["flair"], "t2": other})[
        "image"
    ]
    assert np.corrcoef(image[1].flatten(), voxels(phantom["t2"]).ravel())[0, 1] > 0.97


@pytest.mark.parametrize(("key", "finding"), [("t2", "Register them"), ("label", "Save the mask")])
def test_a_file_that_lies_elsewhere_is_refused(key, finding):
    item = item_of(make_phantom(0))
    item[key] = nib.Nifti1Image(voxels(item[key]), np.eye(4))
    with pytest.raises(InputError, match=finding):
        gt.LoadImageSequencesd()(item)


def test_samples_collate_in_monai_s_loader(phantoms):
    items = [scans_of(phantoms / f"phantom_00{n}") for n in range(2)]
    (batch,) = DataLoader(Dataset(items, gt.middle_slice_preprocessing(["t1", "t2"])), batch_size=2)
    assert batch["image"].shape == (2, 2, 128, 128)


def test_an_image_that_another_program_loaded_gets_its_mask_back():
    phantom = make_phantom(2)
    image = MetaTensor(np.float32([voxels(phantom["flair"])]), phantom["flair"].affine)
    data = mt.Compose(gt.whole_volume_preprocessing().transforms[1:])({"image": image})
    mask = gt.RestoreMaskd(["WT"])({**data, "pred": data["image"] != 0})["pred"]
    assert dice(in_ras(gt.to_nifti(mask)) > 0, in_ras(phantom["flair"]) > 0) > 0.999


def test_one_scan_as_two_sequences_is_refused():
    t1 = make_phantom(0)["t1"]
    with pytest.raises(InputError, match="T1 is the same scan as its T1ce"):
        gt.LoadImageSequencesd(["t1", "t1ce"])({"t1": t1, "t1ce": t1.slicer[:]})


def test_the_whole_volume_recipe_refuses_a_single_slice():
    with pytest.raises(RuntimeError) as caught:
        gt.whole_volume_preprocessing()({"flair": make_phantom(0)["flair"].slicer[:, :, 30:31]})
    assert "brats_middle_slice" in str(caught.value.__cause__)
