"""Synthetic brains with tumours, for the demo, the tests and the benchmarks.

They have MRI's contrasts and none of its difficulty: a score on them says nothing of accuracy.
"""

from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from glioseg.pipeline.files import write_bytes, write_json
from glioseg.transforms.core.labels import DEFAULT_SCHEME
from glioseg.transforms.core.nifti import gzipped

# Background, white matter, grey matter, fluid, oedema, necrosis, enhancing tumour.
_INTENSITIES = {
    "t1ce": (0, 500, 400, 150, 400, 230, 950),
    "t1": (0, 500, 380, 140, 390, 240, 370),
    "t2": (0, 300, 430, 950, 700, 880, 560),
    "flair": (0, 350, 430, 120, 760, 520, 680),
}
_FIRST_TUMOUR_TISSUE = 4


def make_phantom(
    seed: int, shape: tuple[int, ...] = (80, 96, 64), spacing_mm: float = 1.0
) -> dict[str, nib.Nifti1Image]:
    """Return the four sequences and `seg` (1/2/4), with BraTS's axis order.

    The tumour lies to one side, and always crosses the middle axial slice.
    """
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(
        *(np.linspace(-1, 1, n, dtype=np.float32) for n in shape), indexing="ij", sparse=True
    )

    def texture(cells: int) -> np.ndarray:
        coarse = rng.standard_normal((cells,) * 3, np.float32)
        return ndimage.zoom(ndimage.zoom(coarse, 2), np.divide(shape, 2 * cells), order=1)

    def distance(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        x, y, z = ((axis - c) / r for axis, c, r in zip(axes, centre, radii, strict=True))
        return np.sqrt(x**2 + y**2 + z**2)

    folds, lumps = texture(20), texture(9)
    brain = distance((0, 0, 0), (0.6, 0.73, 0.9))
    tissues = np.where(brain + 0.13 * folds > 0.8, 2, 1).astype(np.uint8)
    for side in (-0.08, 0.08):
        tissues[distance((side, 0, 0.05), (0.05, 0.25, 0.18)) < 1] = 3
    centre = (
        rng.choice([-1, 1]) * rng.uniform(0.2, 0.3),
        rng.uniform(-0.3, 0.3),
        rng.uniform(-0.1, 0.1),
    )
    tumour = distance(centre, tuple(rng.uniform(0.8, 1.2, 3) * (0.2, 0.24, 0.3))) + 0.12 * lumps
    for tissue, reach in ((4, 1.0), (6, 0.68), (5, 0.4)):
        tissues[tumour < reach] = tissue
    tissues[brain > 1] = 0

    depths = np.maximum(tissues, _FIRST_TUMOUR_TISSUE - 1) - (_FIRST_TUMOUR_TISSUE - 1)
    volumes = {"seg": DEFAULT_SCHEME.to_labels(depths)}
    for name, intensities in _INTENSITIES.items():
        scan = ndimage.uniform_filter(np.array(intensities, np.float32)[tissues], 3)
        scan = scan * (1 + 0.04 * texture(3)) + 18 * rng.standard_normal(shape, np.float32)
        volumes[name] = (np.maximum(scan, 1) * (tissues > 0)).astype(np.int16)
    affine = np.diag([-spacing_mm, -spacing_mm, spacing_mm, 1.0])
    return {name: nib.Nifti1Image(voxels, affine) for name, voxels in volumes.items()}


def write_phantoms(
    folder: Path, count: int, shape: tuple[int, ...] = (80, 96, 64), spacing_mm: float = 1.0
) -> Path:
    """Write a folder of cases, with a dataset.json that declares their labels."""
    for seed in range(count):
        case = f"phantom_{seed:03}"
        for name, image in make_phantom(seed, shape, spacing_mm).items():
            write_bytes(folder / case / f"{case}_{name}.nii.gz", gzipped(image))
    write_json(folder / "dataset.json", {"labels": {"background": 0, **DEFAULT_SCHEME.legend}})
    return folder
