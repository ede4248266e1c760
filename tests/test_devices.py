"""Every device and precision that this machine has, and a stand-in for a GPU.

The real GPU's rows are skipped without one, unless GLIOSEG_NEEDS_GPU is set: then they fail.
"""

import os

import pytest
import torch

import glioseg
from glioseg import InputError
from glioseg.pipeline import compute
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.jobs import run_job
from tests.helpers import BUNDLES, QUICK, dice, read, scans_of, voxels, weights
from tests.stand_in_gpu import StandInGpu

_needs_gpu = pytest.mark.skipif(
    not (torch.cuda.is_available() or os.environ.get("GLIOSEG_NEEDS_GPU")), reason="no GPU"
)
on_each_device = pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "bfloat16"),
        *(pytest.param("cuda", kind, marks=_needs_gpu) for kind in ("auto", "float16", "float32")),
    ],
)


@on_each_device
@pytest.mark.parametrize("bundle", BUNDLES)
def test_training_gives_weights_that_a_cpu_loads(bundle, device, precision, phantoms, tmp_path):
    run = glioseg.train(phantoms, tmp_path, **QUICK[bundle], device=device, precision=precision)
    assert {tensor.device.type for tensor in weights(run).values()} == {"cpu"}
    assert all(tensor.isfinite().all() for tensor in weights(run).values())
    result = glioseg.segment(**scans_of(phantoms / "phantom_000"), model=run, device="cpu")
    assert result.mask.shape[0] == 80


@on_each_device
def test_masks_agree_with_float32_on_the_cpu(run, device, precision, phantoms):
    scans = scans_of(phantoms / "phantom_000")
    exact = glioseg.segment(**scans, model=run, device="cpu", precision="float32").mask
    fast = glioseg.segment(**scans, model=run, device=device, precision=precision).mask
    assert dice(voxels(exact) > 0, voxels(fast) > 0) > 0.995


@pytest.fixture
def stand_in(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("a real GPU is here")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2**33, 2**33))
    with StandInGpu() as gpu:
        yield gpu


def test_the_stand_in_refuses_what_cuda_refuses(stand_in):
    there, here = torch.ones(2).to("cuda") * 2, torch.ones(2)
    assert (there[:1].device.type, (there.cpu() + here).device.type) == ("cuda", "cpu")
    with pytest.raises(RuntimeError, match="two devices"):
        there + here
    with pytest.raises(RuntimeError, match="two devices"):
        here[there > 0]
    with pytest.raises(TypeError, match="to numpy"):
        there.numpy()


@pytest.mark.parametrize(
    ("bundle", "free_bytes"), [*((bundle, 2**33) for bundle in BUNDLES), (BUNDLES[0], 0)]
)
def test_training_mixes_no_devices(bundle, free_bytes, stand_in, phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free_bytes, 2**33))
    settings = QUICK[bundle] | {"epochs": 1, "device": "cuda", "precision": "float32"}
    run = glioseg.train(phantoms, tmp_path, **settings)
    assert stand_in.calls > 1000
    assert "validation/dice_mean" in read(run / "models/provenance.json")["kept"]


def test_evaluation_and_inference_mix_no_devices(run, stand_in, tmp_path):
    settings = {"output_dir": tmp_path, "side": "validation", "report": False}
    settings |= {"device": "cuda", "precision": "float32"}
    scores = run_job(Config.read(run, "evaluate", settings)).scores
    assert stand_in.calls > 100
    assert scores["dice"].mean() > 0.5


def test_under_torchrun_cuda_is_each_process_s_own_gpu(stand_in, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert compute.choose_device("cuda") == torch.device("cuda:1")
    with pytest.raises(InputError, match="each process needs its own GPU"):
        compute.choose_device("cuda:0")


def test_a_gpu_without_kernels_is_refused_or_passed_over(monkeypatch):
    def no_kernel(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(compute, "_is_usable", compute._is_usable.__wrapped__)
    assert compute.choose_device("auto") == torch.device("cpu")
    with pytest.raises(InputError, match="no kernel image"):
        compute.choose_device("cuda")
