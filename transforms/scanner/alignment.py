"""Rigid alignment of one sequence to another, by SimpleITK."""

import numpy as np
import SimpleITK as sitk

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.scanner.skull import black_level, foreground

_WORKING_MM = 2.0
MIN_INFORMATION = 0.1  # nats that one sequence must tell of the other, inside the head


def rigid_motion(reference: Volume, moving: Volume) -> np.ndarray:
    """Return the 4x4 map from a point of the reference to the same anatomy in `moving`, in mm."""
    fixed, moved = _working_image(reference), _working_image(moving)
    # The headers are usually nearly right, but not after a patient got up between two scans.
    centred = sitk.CenteredTransformInitializer(
        fixed, moved, sitk.Euler3DTransform(), sitk.CenteredTransformInitializerFilter.MOMENTS
    )
    starts = [sitk.Euler3DTransform(centred), sitk.Euler3DTransform(centred)]
    starts[0].SetTranslation((0, 0, 0))
    coarse = [result for start in starts if (result := _optimised(fixed, moved, start, [4]))]
    fine = coarse and _optimised(fixed, moved, min(coarse, key=lambda r: r[0])[1], [2, 1])
    if not fine:
        raise InputError("the two scans have too little in common")
    transform = fine[1]
    motion = np.eye(4)
    motion[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    motion[:3, 3] = transform.TransformPoint((0, 0, 0))
    return motion


def shared_information(reference: Volume, aligned: Volume) -> float:
    """Return the mutual information of two scans within the reference's head, in nats."""
    grid = reference.grid.canonical().isotropic(3)
    one, other = (volume.on(grid) for volume in (reference, aligned))
    inside = foreground(one, black_level(reference.voxels)) & (other != 0)
    if np.count_nonzero(inside) < 1000:
        return 0.0
    edges = [np.unique(np.quantile(v[inside], np.linspace(0, 1, 17))) for v in (one, other)]
    joint = np.histogram2d(one[inside], other[inside], edges)[0] / np.count_nonzero(inside)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    return float((joint[seen] * np.log(joint[seen] / independent[seen])).sum())


def _working_image(scan: Volume) -> sitk.Image:
    """Return the head at 2 mm. Its world is our RAS, which ITK takes as it would any other."""
    black = black_level(scan.voxels)
    box = bounding_box(foreground(scan.voxels, black), margin=4)
    head = scan.cropped(box) if box else scan
    voxels = (head.voxels.astype(np.float32) - black) * (head.voxels != 0)
    fine = head.grid.canonical().isotropic(_WORKING_MM / 2)
    image = sitk.GetImageFromArray(Volume(voxels, head.affine).on(fine).T)
    image.SetSpacing(fine.spacing_mm.tolist())
    image.SetOrigin(fine.affine[:3, 3].tolist())
    image.SetDirection((fine.affine[:3, :3] / fine.spacing_mm).ravel().tolist())
    return sitk.BinShrink(image, [2, 2, 2])


def _optimised(
    fixed: sitk.Image, moving: sitk.Image, start: sitk.Euler3DTransform, shrinks: list[int]
) -> tuple[float, sitk.Euler3DTransform] | None:
    transform = sitk.Euler3DTransform(start)
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # threads would sum the histogram in another order each time
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel(
        [{4: 1, 2: 0.2, 1: 0.05}[s] for s in shrinks], seed=1
    )
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(shrinks[0], 0.02, 100, 0.6, 1e-8)
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)  # a radian moves the cortex by 60 mm
    method.SetShrinkFactorsPerLevel(shrinks)
    method.SetSmoothingSigmasPerLevel([shrink - 1.0 for shrink in shrinks])
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:  # from this start, the scans do not overlap
        return None
    return method.GetMetricValue(), transform
