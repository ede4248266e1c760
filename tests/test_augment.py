import monai.transforms as mt
import numpy as np
import pytest
import torch
from monai.data import Dataset

import glioseg.transforms as gt
from glioseg.pipeline.training.objectives import RegionLoss
from glioseg.pipeline.training.patches import PatchBatches, case_shares
from glioseg.transforms.core.labels import UNKNOWN
from glioseg.transforms.lesions import RandWeakEnhancementBatchd
from glioseg.transforms.mimics import RandMimicsBatchd
from glioseg.transforms.randomness import follow_torch_seed


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def brains(count=4):
    """Return slices of an even brain with a dark ventricle, and a tumour far from it."""
    image, label = torch.full((count, 12, 96, 96), 0.1), torch.zeros(count, 3, 96, 96)
    image[..., 54:66, 54:66] = torch.tensor([-2.0, -2, 2, -2]).repeat_interleave(3).view(-1, 1, 1)
    image[..., 8:20, 8:20], label[..., 8:20, 8:20] = 3, 1
    return {"image": image, "label": label}


@pytest.mark.parametrize(
    ("kind", "keys", "settings"),
    [
        (gt.RandSpatialBatchd, ["scan", "mask"], {}),
        (gt.RandLesionBatchd, ["scan", "mask"], {"fade_prob": 1}),
        (RandMimicsBatchd, ["scan", "mask"], {"lesions_prob": 1}),
        (RandWeakEnhancementBatchd, "scan", {"prob": 1}),
        (gt.RandBrightnessBatchd, "scan", {}),
        (gt.RandMRIBatchd, "scan", {"slices": 3}),
        (gt.RandDropSequencesBatchd, "scan", {"prob": 1}),
    ],
)
def test_a_random_transform_takes_keys_and_obeys_its_random_state(kind, keys, settings):
    batch = dict(zip(("scan", "mask"), brains().values(), strict=True))
    batch["scan"][:, :3] += 1
    transform = kind(keys, **settings)
    first, again, other = (transform.set_random_state(seed)(batch)["scan"] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_ours_and_monai_s_follow_torch_s_seed_together():
    both = mt.Compose([gt.RandBrightnessBatchd(), mt.RandGaussianNoised("image", prob=1)])

    def drawn(seed):
        torch.manual_seed(seed)
        follow_torch_seed(both)
        return both(brains(1))["image"]

    assert torch.equal(drawn(1), drawn(1))
    assert not torch.equal(drawn(1), drawn(2))


def test_spatial_augmentation_moves_image_and_label_together():
    label = torch.zeros(16, 2, 64, 64)
    label[:, 0, 20:30, 34:50], label[:, 1, 20:30, 34:50] = 1, UNKNOWN
    moved = gt.RandSpatialBatchd(size=48, prob=1)({"image": label[:, :1] * 5, "label": label})
    assert moved["image"].shape == (16, 1, 48, 48)
    assert torch.equal(moved["image"] > 2.5, moved["label"][:, :1] == 1)
    assert torch.equal(moved["label"][:, 1], moved["label"][:, 0] * UNKNOWN)
    assert len(moved["label"].unique(dim=0)) == 16


def test_shifts_and_bends_move_image_and_label_together():
    label = torch.zeros(8, 1, 48, 64)
    label[..., 14:30, 10:28] = 1
    bend = gt.RandSpatialBatchd(prob=1, degrees=0, zoom=1, shift=3, elastic=4, flip_axes=())
    moved = bend({"image": label, "label": label})
    assert torch.equal(moved["label"], (moved["image"] > 0.5).float())
    assert len(set(moved["label"].sum(dim=(1, 2, 3)).tolist())) > 4
    assert not moved["label"][..., 40:].any()


def test_mri_augmentation_changes_the_brain_and_nothing_else():
    image = torch.nn.functional.pad(torch.randn(8, 12, 20, 20), (6,) * 4)
    changed = gt.RandMRIBatchd(slices=3, thick_prob=0.5, noise_prob=0.5)({"image": image})["image"]
    assert torch.equal(changed == 0, image == 0)
    assert 0.1 < (changed - image)[image != 0].abs().mean() < 1


def test_brightness_leaves_the_background():
    image = torch.tensor([0.0, 1.0]).expand(8, 2, 1, 2)
    changed = gt.RandBrightnessBatchd(scale=0.1, shift=0.2)({"image": image})["image"]
    assert not changed[..., 0].any()
    assert 0 < (changed[..., 1] - 1).abs().max() <= 0.3


def test_dropping_reaches_all_15_subsets_and_never_none():
    drop = gt.RandDropSequencesBatchd()
    kept = drop({"image": torch.ones(2000, 12, 1, 1)})["image"].flatten(1)
    assert len(kept.unique(dim=0)) == 15
    assert kept.any(dim=1).all()
    t1_alone = torch.zeros(200, 12, 1, 1).index_fill(1, torch.arange(3, 6), 1)
    assert torch.equal(drop({"image": t1_alone})["image"], t1_alone)


def test_a_sequence_is_cut_short_only_where_another_still_covers_the_brain():
    cut = gt.RandDropSequencesBatchd(prob=0.8, cut_prob=1)({"image": torch.ones(200, 12, 8, 8)})
    covered = cut["image"].mean(dim=(2, 3))
    assert ((covered > 0) & (covered < 1)).any(dim=1).sum() > 50
    assert cut["image"].any(dim=1).all()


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


def test_weak_enhancement_moves_t1ce_towards_t1_and_changes_nothing_else():
    image = torch.tensor([3.0, 1, 2, 2]).view(1, 4, 1, 1).repeat(50, 1, 1, 1)
    changed = RandWeakEnhancementBatchd(prob=1, fade=0.5)({"image": image})["image"]
    assert torch.equal(changed[:, 1:], image[:, 1:])
    assert 2 <= changed[:, 0].min() < 2.2


def test_the_ventricle_grows_and_the_tumour_keeps_its_label():
    changed = RandMimicsBatchd(ventricles_prob=1, lesions_prob=0)(brains())
    flair = changed["image"][:, 10]
    assert ((flair < -1).sum(dim=(1, 2)) > 2 * 12 * 12).all()
    assert torch.equal(flair > 1.55, changed["label"][:, 1] == 1)


def test_white_matter_lesions_are_bright_in_flair_dark_in_t1_and_labelled_healthy():
    batch = brains()
    changed = RandMimicsBatchd(ventricles_prob=0, lesions_prob=1)(batch)
    added = changed["image"] - batch["image"]
    assert torch.equal(changed["label"], batch["label"])
    assert added[:, 10].amax(dim=(1, 2)).min() > 0.7
    assert added[:, 4].max() == 0 > added[:, 4].min()
    assert not added[..., 8:20, 8:20].any()


def test_a_binary_mask_teaches_no_core_outside_the_tumour_and_nothing_inside():
    label = torch.tensor([[UNKNOWN, 0], [1, 0], [UNKNOWN, 0]]).view(1, 3, 1, 2)
    logits = torch.zeros(1, 3, 1, 2, requires_grad=True)
    RegionLoss()(logits, label).backward()
    assert logits.grad.sign().view(3, 2).tolist() == [[0, 1], [-1, 1], [0, 1]]


def test_a_data_set_weighs_as_its_square_root_and_a_binary_mask_half():
    shares = case_shares(["a"] * 16 + ["b"] * 4 + ["c"] * 16, [True] * 20 + [False] * 16)
    assert np.add.reduceat(shares, [0, 16, 20]) == pytest.approx([0.5, 0.25, 0.25])


def patches_of(image, label, folder, **shares):
    (folder / "scan").touch()
    dataset = Dataset([{"image": str(folder / "scan")}], Constant(image, label))
    (batch,) = PatchBatches(dataset, 32, 1, 48, folder, torch.device("cpu"), 1, 0, **shares)
    return batch


@pytest.mark.parametrize(
    ("thick", "tilted", "lowest", "highest"),
    [(0, 0, 0.999, 1), (1, 0, 0.93, 0.99), (0, 1, 0.97, 1)],
)
def test_patches_keep_their_labels_in_place(thick, tilted, lowest, highest, tmp_path):
    x, y, z = torch.meshgrid(*map(torch.arange, (60, 70, 50)), indexing="ij")
    depth = 15 - ((x - 20) ** 2 + (y - 40) ** 2 + (z - 25) ** 2).sqrt()
    label = (depth > 0) * torch.tensor([UNKNOWN, 1, UNKNOWN]).view(3, 1, 1, 1)
    batch = patches_of(depth[None] + 100, label, tmp_path, thick_share=thick, tilted_share=tilted)
    seen, tumour = batch["image"][:, 1] > 100, batch["label"][:, 1] == 1
    assert lowest < 2 * (seen & tumour).sum() / (seen.sum() + tumour.sum()) <= highest
    assert torch.equal(batch["label"][:, 0], tumour * UNKNOWN)


def test_a_tilted_patch_is_a_plane_at_a_slant_with_its_neighbours_a_voxel_away(tmp_path):
    places = torch.stack(torch.meshgrid(*map(torch.arange, (90, 100, 80)), indexing="ij")) + 1.0
    label = torch.zeros(3, 90, 100, 80)
    label[:, 44:47, 49:52, 39:42] = 1
    image = patches_of(places, label, tmp_path, thick_share=0, tilted_share=1)["image"]
    seen = image.unflatten(1, (3, 3))[..., 24:41:8, 24:41:8]  # sample, coordinate, slice, H, W
    across = (seen[:, :, 2] - seen[:, :, 1]).mean(dim=(2, 3)).round()
    assert {tuple(step) for step in across.tolist()} == {(1, 0, 0), (0, 1, 0), (0, 0, 1)}
    level = (seen[:, :, 1] * across[..., None, None]).sum(dim=1)
    assert max(level.diff(2, dim).abs().max() for dim in (1, 2)) < 0.1
    assert 0.4 < level.diff(dim=1).abs().max() / 8 < 0.61


class Constant:
    def __init__(self, image, label):
        self.arrays = {"image": image.numpy(), "label": label.numpy()}

    def __call__(self, item):
        return {key: torch.from_numpy(array) for key, array in self.arrays.items()}
