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


def test_cleaning_keeps_a_small_sure_lesion_beside_a_large_one():
    probabilities = torch.zeros(3, 80, 60, 60)
    probabilities[:2, :50, :50, :50] = probabilities[1, 70:78, :8, :8] = 0.99
    probabilities[1, 60:78, 30:50, 30:50] = 0.6  # large, but unsure
    probabilities[:2, 70:74, 20:24, :4] = 0.99  # tiny, but with a core
    probabilities[:2, 70:73, 20:23, 10:13] = 0.99  # stays too, but its core is a speck
    probabilities[1, 60, 0, 0] = probabilities[2, :3, :3, :3] = probabilities[0, 70, 0, 0] = 0.99
    core, whole, enhancing = gt.CleanRegionsd("pred")({"pred": probabilities})["pred"] > 0.5
    assert (core.sum(), whole.sum(), enhancing.sum()) == (50**3 + 64, 50**3 + 8**3 + 64 + 27, 0)


def test_doubt_is_the_dice_that_is_expected_to_be_lost():
    probabilities = torch.tensor([[[[1.0, 2 / 3, 1 / 3, 0.0]]]])
    assert gt.MeasureDoubtd()({"pred": probabilities})["doubt"] == pytest.approx(1 - (10 / 3) / 4)


def test_spatial_augmentation_moves_image_and_label_together():
    torch.manual_seed(0)
    label = torch.zeros(16, 1, 64, 64)
    label[..., 20:30, 34:50] = 1
    moved = gt.RandSpatialBatchd(48, prob=1)({"image": label * 5, "label": label})
    assert moved["image"].shape == (16, 1, 48, 48)
    assert torch.equal(moved["image"] > 2.5, moved["label"] > 0)
    assert len(moved["label"].unique(dim=0)) == 16


def test_mri_augmentation_changes_the_brain_and_nothing_else():
    torch.manual_seed(0)
    image = torch.nn.functional.pad(torch.randn(8, 12, 20, 20), (6,) * 4)
    changed = gt.RandMRIBatchd(3, thick_prob=0.5, noise_prob=0.5)({"image": image})["image"]
    assert torch.equal(changed == 0, image == 0)
    assert 0.1 < (changed - image)[image != 0].abs().mean() < 1


def test_dropping_reaches_all_15_subsets_and_never_none():
    torch.manual_seed(0)
    drop = gt.RandDropSequencesBatchd()
    kept = drop({"image": torch.ones(2000, 12, 1, 1)})["image"].flatten(1)
    assert len(kept.unique(dim=0)) == 15
    assert kept.any(dim=1).all()
    t1_alone = torch.zeros(200, 12, 1, 1).index_fill(1, torch.arange(3, 6), 1)
    assert torch.equal(drop({"image": t1_alone})["image"], t1_alone)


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


def test_shifts_and_bends_move_image_and_label_together():
    torch.manual_seed(0)
    label = torch.zeros(8, 1, 48, 64)
    label[..., 14:30, 10:28] = 1
    bend = gt.RandSpatialBatchd(prob=1, degrees=0, zoom=1, shift=3, elastic=4, flip_axes=())
    moved = bend({"image": label, "label": label})
    assert torch.equal(moved["label"], (moved["image"] > 0.5).float())
    assert len(set(moved["label"].sum(dim=(1, 2, 3)).tolist())) > 4
    assert not moved["label"][..., 40:].any()


def test_brightness_leaves_the_background():
    image = torch.tensor([0.0, 1.0]).expand(8, 2, 1, 2)
    changed = gt.RandBrightnessBatchd(0.1, 0.2)({"image": image})["image"]
    assert not changed[..., 0].any()
    assert 0 < (changed[..., 1] - 1).abs().max() <= 0.3


def test_a_grafted_tumour_brings_its_label_and_a_faded_one_keeps_it():
    label = torch.zeros(2, 3, 64, 64)
    label[0, :, 21:30, 35:41] = 1
    batch = {"image": 3 * label[:, :2] - 1, "label": label}
    grafted = gt.RandLesionBatchd(graft_prob=1, fade_prob=0)(batch)
    assert torch.equal(grafted["label"][1], label[0])
    assert torch.equal(grafted["image"][1], batch["image"][0])
    faded = gt.RandLesionBatchd(graft_prob=0, fade_prob=1, fade=0.5)(batch)
    assert torch.equal(faded["label"], label)
    assert 1 <= faded["image"][0, 0, 25, 38] < 2
    assert torch.equal(faded["image"][1], batch["image"][1])
