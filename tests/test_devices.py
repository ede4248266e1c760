"""Every device and precision that this machine has. The GPU's rows are skipped without one."""

import pytest
import torch

import glioseg
from tests.helpers import BUNDLES, QUICK, dice, scans_of, voxels, weights

_needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
SETUPS = [
    ("cpu", "bfloat16"),
    *(
        pytest.param("cuda", precision, marks=_needs_gpu)
        for precision in ("auto", "float16", "float32")
    ),
]
pytestmark = pytest.mark.parametrize(("device", "precision"), SETUPS)


@pytest.mark.parametrize("bundle", BUNDLES)
def test_training_gives_weights_that_a_cpu_loads(bundle, device, precision, phantoms, tmp_path):
    run = glioseg.train(phantoms, tmp_path, **QUICK[bundle], device=device, precision=precision)
    assert {tensor.device.type for tensor in weights(run).values()} == {"cpu"}
    assert all(tensor.isfinite().all() for tensor in weights(run).values())
    assert (
        glioseg.segment(**scans_of(phantoms / "phantom_000"), model=run, device="cpu").mask.shape[0]
        == 80
    )


def test_masks_agree_with_float32_on_the_cpu(run, device, precision, phantoms):
    scans = scans_of(phantoms / "phantom_000")
    exact = glioseg.segment(**scans, model=run, device="cpu", precision="float32").mask
    fast = glioseg.segment(**scans, model=run, device=device, precision=precision).mask
    assert dice(voxels(exact) > 0, voxels(fast) > 0) > 0.995
