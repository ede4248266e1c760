"""Rigid alignment of one sequence to another, by SimpleITK."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.scanner.background import black_level, foreground

_WORKING_MM = 2.0
_COARSE_MM, _FINE_MM = 4.0, 1.0  # the blur of the two passes
_SAMPLES = {_COARSE_MM: 8_000, _FINE_MM: 60_000}
# Aligned sequences of 12 patients gave 0.16 and more; those of different patients, 0.09 and less.
MIN_SHARED_DETAIL = 0.12


def rigid_motion(reference: Volume, moving: Volume) -> np.ndarray:
    """Return the 4x4 map from a point of the reference to the same anatomy in `moving`, in mm."""
    fixed, moved = _working_image(reference), _working_image(moving)
    # The headers are usually nearly right, but not after a patient got up between two scans.
    centred = sitk.CenteredTransformInitializer(
        fixed, moved, sitk.Euler3DTransform(), sitk.CenteredTransformInitializerFilter.MOMENTS
    )
    starts = [sitk.Euler3DTransform(centred), sitk.Euler3DTransform(centred)]
    starts[0].SetTranslation((0, 0, 0))
    coarse = [result for start in starts if (result := _optimised(fixed, moved, start, _COARSE_MM))]
    fine = coarse and _optimised(fixed, moved, min(coarse, key=lambda r: r[0])[1], _FINE_MM)
    if not fine:
        raise InputError("the two scans have too little in common")
    transform = fine[1]
    motion = np.eye(4)
    motion[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    motion[:3, 3] = transform.TransformPoint((0, 0, 0))
    return motion


def shared_detail(reference: Volume, aligned: Volume) -> float:
    """Return the mean squared local correlation of two scans' fine detail, inside the head.

    Unlike the mutual information that was optimised, it depends little on the sequences' contrast.
    """
    box = bounding_box(reference.voxels)
    grid = (reference.cropped(box) if box else reference).grid.canonical().isotropic(2.5)
    one, other = (volume.on(grid).astype(np.float32) for volume in (reference, aligned))
    # Any two heads agree on where their rim is, so it is left out.
    head = foreground(one, black_level(reference.voxels)) & (other != 0)
    inside = ndimage.binary_erosion(ndimage.binary_fill_holes(head), iterations=3)
    if np.count_nonzero(inside) < 1000:
        return 0.0
    one, other = ((scan - ndimage.uniform_filter(scan, 5)) * inside for scan in (one, other))
    both, first, second = (
        ndimage.uniform_filter(product, 5)[inside].astype(float)
        for product in (one * other, one * one, other * other)
    )
    return float(
        np.divide(both**2, first * second, np.zeros_like(both), where=first * second > 0).mean()
    )


def _working_image(scan: Volume) -> sitk.Image:
    """Return the head with fine voxels binned to about 2 mm. ITK takes our RAS as its world."""
    black = black_level(scan.voxels)
    box = bounding_box(foreground(scan.voxels, black), margin=2)
    grid = (scan.cropped(box) if box else scan).grid.canonical()
    voxels = scan.on(grid).astype(np.float32)
    image = sitk.GetImageFromArray(((voxels - black) * (voxels != 0)).T)
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing_mm).ravel().tolist())
    return sitk.BinShrink(image, [max(round(_WORKING_MM / side), 1) for side in grid.spacing_mm])


def _optimised(
    fixed: sitk.Image, moving: sitk.Image, start: sitk.Euler3DTransform, blur_mm: float
) -> tuple[float, sitk.Euler3DTransform] | None:
    """Return the metric, lower being better, and the transform; None if the scans don't meet."""
    transform = sitk.Euler3DTransform(start)
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # threads would sum the histogram in another order each time
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    share = min(_SAMPLES[blur_mm] / fixed.GetNumberOfPixels(), 1)
    method.SetMetricSamplingPercentage(share, seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(blur_mm, blur_mm / 100, 150, 0.8, 1e-8)
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)  # a radian moves the cortex by 60 mm
    method.SetSmoothingSigmasPerLevel([blur_mm])
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:
        return None
    return method.GetMetricValue(), transform
