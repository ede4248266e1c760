import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from glioseg.transforms.core.geometry import Grid, Volume, bounding_box
from tests.helpers import reoriented, voxels

CODES = st.permutations(["LR", "AP", "SI"]).flatmap(
    lambda axes: st.tuples(*map(st.sampled_from, axes))
)
SHAPES = st.tuples(*[st.integers(1, 9)] * 3)
SPACINGS = st.tuples(*[st.floats(0.4, 6)] * 3)


def numbered(shape, spacing):
    values = np.arange(1, np.prod(shape) + 1, dtype=np.int16).reshape(shape)
    return nib.Nifti1Image(values, nib.affines.from_matvec(np.diag(spacing), (7, -20, 3)))


def as_volume(image):
    return Volume(voxels(image), image.affine)


@given(SHAPES, SPACINGS, CODES)
def test_any_axis_order_is_undone_exactly_despite_rounding(shape, spacing, codes):
    image = numbered(shape, spacing)
    turned = as_volume(reoriented(image, codes))
    noisy = Volume(turned.voxels, turned.affine + np.pad(np.full((3, 4), 1e-5), ((0, 1), (0, 0))))
    assert np.array_equal(noisy.on(as_volume(image).grid), voxels(image))
    assert np.array_equal(turned.on(turned.grid.canonical()), voxels(image))


@given(SHAPES, SPACINGS, CODES, st.data())
def test_a_crop_returns_to_its_place(shape, spacing, codes, data):
    volume = as_volume(reoriented(numbered(shape, spacing), codes))
    box = tuple(slice(data.draw(st.integers(0, n - 1)), n) for n in volume.grid.shape)
    upright = volume.cropped(box).grid.canonical()
    expected = np.zeros_like(volume.voxels)
    expected[box] = volume.voxels[box]
    assert np.array_equal(Volume(volume.on(upright), upright.affine).on(volume.grid), expected)


def test_interpolation_follows_world_coordinates():
    source = Grid((20, 20, 20), nib.affines.from_matvec(np.diag([-2, 2, 3]), (20, -20, -30)))
    turn = nib.eulerangles.euler2mat(0.3, -0.2, 0.1)
    target = Grid((5, 6, 7), nib.affines.from_matvec(turn, (-2, -3, -1)))

    def ramp(grid):
        points = np.moveaxis(np.indices(grid.shape), 0, -1)
        return nib.affines.apply_affine(grid.affine, points) @ [1.0, 10.0, 100.0]

    assert Volume(ramp(source), source.affine).on(target) == pytest.approx(ramp(target), abs=1e-3)


@given(SHAPES, SPACINGS, CODES, st.sampled_from([0, 0.4]), st.sampled_from([0, 1]))
def test_interpolation_is_scipy_s(shape, spacing, codes, angle, order):
    volume = as_volume(reoriented(numbered(shape, spacing), codes))
    turn = nib.eulerangles.euler2mat(angle, angle / 2)
    affine = nib.affines.from_matvec(turn * [0.7071, 1.3137, 2.2361], (6.1234, -19.4321, 2.7183))
    target = Grid((9, 8, 7), affine)
    expected = ndimage.affine_transform(
        volume.voxels.astype(float),
        volume.grid.indices_of(target),
        output_shape=target.shape,
        order=order,
        mode="grid-constant",
    )
    box = target.box_around(volume.grid)
    assert volume.on(target, order)[box] == pytest.approx(expected[box], abs=0.01)


def test_half_a_voxel_is_another_grid():
    grid = Grid((4, 4, 4), np.eye(4))
    assert not grid.same_voxels(Grid((4, 4, 4), nib.affines.from_matvec(np.eye(3), (0.5, 0, 0))))
    assert not grid.same_voxels(Grid((4, 4, 4), nib.affines.from_matvec(np.eye(3), (1, 0, 0))))


@pytest.mark.parametrize("order", "CF")
def test_bounding_box(order):
    mask = np.zeros((9, 8, 7), order=order)
    assert bounding_box(mask) is None
    mask[2, 3, 6] = mask[4, 3, 5] = 1
    assert bounding_box(mask, margin=1) == np.s_[1:6, 2:5, 4:7]
