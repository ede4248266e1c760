"""Rigid alignment of one scan to another, by SimpleITK."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.scanner.agreement import Edges, interior, moved
from glioseg.transforms.scanner.outline import Outline, outline_of


class _Pass(NamedTuple):
    voxel_mm: float
    samples: int
    first_step_mm: float
    last_step_mm: float


_COARSE, _FINE = _Pass(5.0, 4_000, 4.0, 0.15), _Pass(2.0, 25_000, 0.8, 0.03)
_SAME_START_MM = 5
_SHADING_MM = 8


def rigid_motion(reference: Volume, moving: Volume, same_head: bool = True) -> np.ndarray:
    """Return the 4x4 map from a point of the reference to the same anatomy in `moving`, in RAS mm.

    Args:
        reference, moving: (X, Y, Z) scans of any contrasts, on any grids.
        same_head: whether their detail must coincide afterwards, as a template's does not.

    Raises:
        InputError: if they can't be aligned.
    """
    outline = outline_of(reference)
    motion = search_motion(outline, outline_of(moving))
    if motion is None:
        raise InputError("the two scans have too little in common")
    if same_head and not Edges(outline).agreement(moved(moving, motion)).matches:
        raise InputError("their anatomy does not match")
    return motion


def search_motion(reference: Outline, moving: Outline, inside: bool = False) -> np.ndarray | None:
    """Return the motion with the most mutual information, or None if the scans never overlap.

    Args:
        inside: leave the rim out, for scans whose outline is that of one mask and so holds
            them together wherever their anatomy lies.
    """
    mask = _itk_image(interior(reference), np.uint8) if inside else None
    fine = [_working_image(outline) for outline in (reference, moving)]
    fine = [_detail(image) for image in fine] if inside else fine
    coarse = [_binned(image, _COARSE.voxel_mm) for image in fine]
    centred = sitk.CenteredTransformInitializer(
        *coarse, sitk.Euler3DTransform(), sitk.CenteredTransformInitializerFilter.MOMENTS
    )
    starts = [sitk.Euler3DTransform(centred), sitk.Euler3DTransform(centred)]
    starts[0].SetTranslation((0, 0, 0))
    # The headers are usually nearly right, but not after a patient got up between two scans.
    if np.linalg.norm(starts[1].GetTranslation()) < _SAME_START_MM:
        starts.pop()
    rough = [found for start in starts if (found := _optimised(coarse, start, _COARSE, mask))]
    best = rough and _optimised(fine, min(rough, key=lambda found: found[0])[1], _FINE, mask)
    if not best:
        return None
    motion = np.eye(4)
    motion[:3, :3] = np.reshape(best[1].GetMatrix(), (3, 3))
    motion[:3, 3] = best[1].TransformPoint((0, 0, 0))
    return motion


def _working_image(outline: Outline) -> sitk.Image:
    """Return the head with fine voxels binned, and its brightest, fat and vessels, clipped."""
    head = outline.scan.cropped(outline.in_scan(outline.box, margin=2))
    voxels = outline.above_black(head.voxels)
    highest = np.percentile(outline.above_black(outline.sample[outline.tissue.voxels]), 99)
    image = _itk_image(Volume(np.minimum(voxels, highest), head.affine), np.float32)
    return _binned(image, _FINE.voxel_mm)


def _detail(image: sitk.Image) -> sitk.Image:
    """Divide out slow shading, which inside a brain can outweigh the anatomy's own contrast."""
    tissue = sitk.Cast(image > 0, sitk.sitkFloat32)
    shading, weight = (
        sitk.SmoothingRecursiveGaussian(part, _SHADING_MM) for part in (image, tissue)
    )
    return sitk.Clamp(image * weight / (shading + 1e-9), sitk.sitkFloat32, 0, 1.6)


def _itk_image(volume: Volume, dtype: type) -> sitk.Image:
    """Return an image whose world is our RAS; ITK does not mind."""
    spacing_mm = volume.grid.spacing_mm
    image = sitk.GetImageFromArray(volume.voxels.T.astype(dtype))
    image.SetSpacing(spacing_mm.tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing_mm).ravel().tolist())
    return image


def _binned(image: sitk.Image, voxel_mm: float) -> sitk.Image:
    sides = zip(image.GetSpacing(), image.GetSize(), strict=True)
    return sitk.BinShrink(image, [max(min(round(voxel_mm / mm), n // 8), 1) for mm, n in sides])


def _optimised(
    images: list[sitk.Image], start: sitk.Euler3DTransform, plan: _Pass, mask: sitk.Image | None
) -> tuple[float, sitk.Euler3DTransform] | None:
    """Return the metric, lower being better, and the transform; None if the scans don't meet."""
    transform = sitk.Euler3DTransform(start)
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # threads would sum the histogram in another order each time
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    samples = plan.samples * (1 if mask is None else 3)  # most then fall outside the mask
    method.SetMetricSamplingPercentage(min(samples / images[0].GetNumberOfPixels(), 1), seed=1)
    if mask is not None:
        method.SetMetricFixedMask(mask)
    method.MetricUseFixedImageGradientFilterOff()  # it is never read
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        plan.first_step_mm, plan.last_step_mm, 100, 0.7, 1e-8
    )
    method.SetOptimizerScales([50.0**2] * 3 + [1.0] * 3)  # a radian moves tissue by some 50 mm
    method.SetSmoothingSigmasPerLevel([plan.voxel_mm / 2])
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(*images)
    except RuntimeError:
        return None
    return method.GetMetricValue(), transform
