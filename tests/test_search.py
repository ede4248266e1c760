"""From a network's slices to a cleaned prediction: the three planes, the clean-up and doubt."""

import numpy as np
import pytest
from scipy import ndimage

from glioseg.transforms.core.cleanup import clean_regions, dropped_warnings
from glioseg.transforms.core.doubt import doubt_warnings, region_doubt
from glioseg.transforms.core.planes import three_plane_logits
from glioseg.transforms.core.windows import slabs
from tests.helpers import dice

X, Y, Z = np.indices((70, 61, 90))
BALL = 9.3 - np.sqrt((X - 15) ** 2 + (Y - 40) ** 2 + (Z - 20) ** 2)


def brightness(slabs):
    assert [side % 16 for side in slabs.shape[2:]] == [0, 0]
    return np.repeat(slabs[:, 1:2] - 8, 3, axis=1)


@pytest.mark.parametrize("search", [{}, {"aligned": False, "context": 6}, {"dense": True}])
@pytest.mark.parametrize("step", [1, 2, 3])
def test_the_planes_put_each_voxel_back_in_its_place(step, search):
    rod = 4.2 - np.sqrt((X - 65) ** 2 + (Y - 3) ** 2)
    image = np.maximum(BALL, rod).clip(-8, 8)[None] + 8
    found = three_plane_logits(image, brightness, slice_step=step, **search)[1] > 0
    assert dice(found, image[0] > 8) > (0.9999 if step == 1 else 0.96)
    assert (three_plane_logits(np.ones_like(image), brightness, **search) < 0).all()


def test_a_network_that_needs_context_gives_the_same_mask_as_on_whole_slices():
    def smoothing(slabs):
        return ndimage.uniform_filter(brightness(slabs), (1, 1, 21, 21), mode="constant", cval=8)

    image = (BALL + 6).clip(-7, 8)[None] + 8
    sparse, dense = (three_plane_logits(image, smoothing, dense=d)[1] > 0 for d in (False, True))
    assert dense[15, 40, 20]
    assert dice(sparse[10:60, 10:50, 10:80], dense[10:60, 10:50, 10:80]) > 0.99


@pytest.mark.parametrize(("blank", "expected"), [(1, -0.5), (0, 0.2), (3, 0.2)])
def test_the_logits_lean_to_tumour_without_t1ce_or_flair(blank, expected):
    image = np.ones((4, 40, 40, 40), np.float32)
    image[blank] = 0
    logits = three_plane_logits(image, lambda slabs: np.full_like(slabs[:, :3], -0.5))
    assert logits[:, 20, 20, 20] == pytest.approx([expected] * 3, abs=1e-4)


def test_slabs_hold_each_channel_s_neighbours_and_zeros_beyond_the_image():
    image = np.arange(1, 6) * np.array([1, 10]).reshape(2, 1, 1, 1) * np.ones((2, 2, 1))
    cut = slabs(image, (slice(-1, 2), slice(0, 2), slice(0, 5)), axis=2, step=2)
    expected = [[0, 1, 2, 0, 10, 20], [2, 3, 4, 20, 30, 40], [4, 5, 0, 40, 50, 0]]
    assert cut[:, :, 1, 0].tolist() == expected
    assert not cut[:, :, 0].any()


def test_cleaning_keeps_what_is_sure_and_accounts_for_the_rest():
    probabilities = np.zeros((3, 80, 60, 60), np.float32)
    probabilities[:2, :50, :50, :50] = probabilities[1, 70:78, :8, :8] = 0.99
    probabilities[1, 60:78, 30:50, 30:50] = 0.6  # large, but unsure
    probabilities[:, 70:74, 20:24, :4] = 0.99  # a tiny enhancing satellite
    probabilities[2, :2, :3, :3] = 0.7  # an unsure speck of enhancement
    cleaned, dropped = clean_regions(probabilities, np.diag([-1, 1, 1, 1]))
    assert (cleaned > 0.5).sum(axis=(1, 2, 3)).tolist() == [50**3 + 64, 50**3 + 8**3 + 64, 64]
    assert dropped == [
        {"region": "WT", "volume_ml": 7.2, "centre_mm": [-68.5, 39.5, 39.5], "probability": 0.6},
        {"region": "ET", "volume_ml": 0.018, "centre_mm": [-0.5, 1, 1], "probability": 0.7},
    ]
    assert "a candidate of 7.2 mL" in dropped_warnings(dropped)[0]
    assert dropped_warnings(dropped[1:]) == []


def test_doubt_names_the_region_that_is_unsure():
    probabilities = np.zeros((3, 40, 40, 40), np.float32)
    probabilities[1, :30] = probabilities[2, :5] = 1
    probabilities[0, :10], probabilities[0, 10:20] = 0.7, 0.3
    doubt = region_doubt(probabilities)
    assert doubt == pytest.approx({"WT": 0, "TC": 0.3, "ET": 0}, abs=1e-4)
    assert doubt_warnings(doubt) == ["Doubtful: check the core by eye."]


def test_a_dropped_candidate_raises_doubt_and_a_quiet_empty_brain_has_none():
    probabilities = np.zeros((3, 40, 40, 40), np.float32)
    probabilities[1, :4, :4, :4] = 0.4
    assert doubt_warnings(region_doubt(probabilities)) == []
    probabilities[1, :10] = 1
    assert doubt_warnings(region_doubt(probabilities, [{"region": "WT", "volume_ml": 16}]))
