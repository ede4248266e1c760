"""A phantom whose lesions lie in known places, and ways to read the pages that show it."""

import base64
import io
import json
import re

import nibabel as nib
import numpy as np
from PIL import Image

from glioseg.pipeline.reports.drawing import COLOURS
from glioseg.pipeline.reports.view import CaseView, Mark, ShownMask
from glioseg.transforms.core.geometry import Volume
from tests.helpers import reoriented

SHAPE = (70, 84, 60)  # voxels of 1 mm, with axes to the right, front and top
LESION = (48, 56, 40)  # on the patient's right, in front, and high
SATELLITE = (22, 26, 20)  # on the left, behind, and low
HOSTILE = '<script>document.title="x" 100% #1'


def ball(centre, radii):
    axes = np.ogrid[tuple(slice(count) for count in SHAPE)]
    radii = np.broadcast_to(radii, 3)
    return sum(((x - c) / r) ** 2 for x, c, r in zip(axes, centre, radii, strict=True)) < 1


def depths_of(satellite=False):
    depths = sum(ball(LESION, radius).astype(np.uint8) for radius in (9.5, 5.5, 3.5))
    return depths + ball(SATELLITE, 4.5) * np.uint8(satellite)


def scans_of_phantom():
    """Return a FLAIR with a bright lesion, and a T1ce in which only the enhancing part is."""
    brain = ball((35, 42, 30), (32, 39, 28)) * np.linspace(90, 110, SHAPE[1])[:, None]
    return {"flair": brain + 200 * (depths_of() > 0), "t1ce": brain + 200 * (depths_of() == 3)}


def stored(voxels, axes="RAS"):
    """Return the same voxels in the same places, in a file's other axis order."""
    image = reoriented(nib.Nifti1Image(voxels * np.uint8(1), np.eye(4)), axes)
    return Volume(np.asanyarray(image.dataobj), image.affine)


def phantom_view(axes="RAS", **changes):
    marks = [Mark("lesion", LESION, 3.6), Mark("dropped", SATELLITE, 0.4, "ET", "probability 0.6")]
    scans = {name: stored(scan, axes) for name, scan in scans_of_phantom().items()}
    masks = [ShownMask("Mask", stored(depths_of(), axes), marks)]
    return CaseView(**{"case": "phantom", "scans": scans, "masks": masks} | changes)


def coloured(pixels, name, tolerance=45):
    """Return where (H, W, 3) pixels have one of the pages' colours."""
    colour = np.frombuffer(bytes.fromhex(COLOURS[name][1:]), np.uint8)
    return np.abs(pixels.astype(int) - colour).max(axis=2) < tolerance


def decoded(picture):
    return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"))


def embedded_scans(viewer):
    """Return the (X, Y, Z) grey levels that a viewer's bytes hold, and their voxels' mm³."""
    data = json.loads(re.search(rb'type="application/json">(.*?)</script>', viewer)[1])
    scans = {}
    for name, scan in data["scans"].items():
        rows = np.vstack([decoded(base64.b64decode(strip))[..., 0] for strip in scan["strips"]])
        voxel_mm3 = np.prod(data["spacing"]) / abs(np.linalg.det(np.array(scan["indices"])[:, :3]))
        scans[name] = rows.reshape(scan["shape"][::-1]).T, voxel_mm3
    return scans
