"""Segmenting without torch."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
from onnx import numpy_helper

import glioseg
from glioseg.pipeline.bundle import graphs as writing
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.inference_job import plain_model
from glioseg.pipeline.inference import graphs
from glioseg.pipeline.inference.quantise import quantised_graph
from glioseg.pipeline.inference.tuned import graphs_of
from glioseg.pipeline.networks import FoldedUNet
from glioseg.transforms.core.runtime import open_session
from tests.helpers import dice, python, read, scans_of, voxels, weights

needs_8_bits = pytest.mark.skipif(
    not graphs.has_fast_integers(), reason="this CPU is slow at bytes"
)

# Runs the command, then prints what it imported and the network calls that Python made.
WATCHED = """
import json, os, sys
calls, telemetry = [], []
def watch(event, arguments):
    if event.startswith("socket."):
        calls.append(event)
    if event == "import" and arguments[0] == "onnxruntime":
        telemetry.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
from glioseg.cli import main
status = main(sys.argv[1:])
descriptors = [f"/proc/self/fd/{n}" for n in range(3, 256)]
sockets = [d for d in descriptors if os.path.islink(d) and "socket" in os.readlink(d)]
print(json.dumps([status, sorted(sys.modules), calls + sockets, telemetry]))
"""


@pytest.fixture(scope="module")
def scans(phantoms):
    return scans_of(phantoms / "phantom_000")


@pytest.fixture
def copy(volume_run, tmp_path):
    return shutil.copytree(volume_run, tmp_path / "run")


def engine(root, **settings):
    model = plain_model(Config.read(root, "inference", {"device": "cpu"} | settings))
    return model.graphs[0].precision if model else "torch"


def test_the_command_imports_no_torch_and_opens_no_connection(volume_run, phantoms, tmp_path):
    arguments = (phantoms / "phantom_000", "-o", tmp_path, "--model", volume_run, "--device=cpu")
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    output = python("-c", WATCHED, "segment", *arguments, env=environment).stdout
    status, modules, connections, telemetry = json.loads(output)
    assert (status, connections, telemetry) == (0, [], ["1"])
    heavy = {"torch", "monai", "pandas", "matplotlib", "SimpleITK", "onnx"}
    assert heavy.isdisjoint(modules)
    assert read(tmp_path / "run.json")["model"]["engine"].startswith("ONNX Runtime")


def test_the_shipped_graphs_are_those_of_the_shipped_weights():
    root = glioseg.find_bundle(None)
    assert engine(root) == ("int8" if graphs.has_fast_integers() else "float32")
    assert graphs_of(Config.read(root, "inference", {"device": "cpu"})["network"], "float32")


def test_the_config_s_own_parts_give_the_same_result(volume_run, scans):
    settings = {"model": volume_run, "device": "cpu", "save_probabilities": True}
    plain = glioseg.segment(**scans, **settings)
    parts = glioseg.segment(**scans, **settings, **{"inferer::slices_per_call": 6})
    assert np.array_equal(voxels(plain.mask), voxels(parts.mask))
    assert np.allclose(voxels(plain.probabilities), voxels(parts.probabilities), atol=1e-4)
    assert plain.region_doubt == pytest.approx(parts.region_doubt, abs=1e-4)
    assert (plain.warnings, plain.dropped) == (parts.warnings, parts.dropped)


def test_both_graphs_agree_with_torch(volume_run, copy, scans):
    (copy / graphs.INDEX).unlink()
    exact = voxels(glioseg.segment(**scans, model=copy, precision="float32").mask)
    for precision, least in (("float32", 0.9999), ("auto", 0.99)):
        mask = voxels(glioseg.segment(**scans, model=volume_run, precision=precision).mask)
        assert dice(mask > 0, exact > 0) > least


@needs_8_bits
@pytest.mark.parametrize("shape", [(32, 32), (48, 112)])  # the second pools to an odd side
def test_8_bits_compute_any_folded_network(shape):
    torch.manual_seed(0)
    network, image = FoldedUNet(6, 3, [16, 24, 32, 16, 40, 8]), torch.randn(8, 6, *shape)
    with torch.no_grad():
        for _ in range(30):  # for batch norm's statistics
            network(image)
        exact = network.eval()(image).numpy()
    session = open_session(quantised_graph(network, [image.numpy()]).SerializeToString())
    error = session.run(["logits"], {"image": image.numpy()})[0] - exact
    assert error.std() < 0.1 * exact.std()


def test_no_pair_of_weights_can_overflow_16_bits():
    torch.manual_seed(0)
    network = FoldedUNet(3, 3, [16, 7, 32, 16, 40, 8]).eval()
    graph = quantised_graph(network, [np.ones((1, 3, 32, 32), np.float32)]).graph
    arrays = map(numpy_helper.to_array, graph.initializer)
    kernels = [np.moveaxis(a, 1, -1) for a in arrays if a.dtype == np.int8 and a.ndim == 4]
    rows = [kernel.reshape(len(kernel), -1).astype(int) for kernel in kernels]
    largest = [np.abs(np.add.reduceat(row, range(0, row.shape[1], 2), 1)).max() for row in rows]
    assert len(largest) > 20
    assert 120 < max(largest) < 2**15 / 255


@needs_8_bits
def test_8_bits_are_used_only_where_they_are_right_and_fast(volume_run, monkeypatch):
    assert [engine(volume_run, precision=p) for p in ("auto", "float32")] == ["int8", "float32"]
    with monkeypatch.context() as patch:
        patch.setattr(graphs, "has_fast_integers", lambda: False)
        assert engine(volume_run) == "float32"
    monkeypatch.setattr(graphs, "SELF_TEST", 101)  # as a CPU whose sums saturate would answer
    assert engine(volume_run) == "float32"


def test_a_network_that_8_bits_spoil_gets_no_such_graph(copy, scans, monkeypatch):
    monkeypatch.setattr("glioseg.pipeline.inference.byte_graph._HEADROOM", 0.02)
    writing.write_graphs(copy, [glioseg.whole_volume_preprocessing()(scans)["image"]])
    assert engine(copy) == "float32"
    assert not (copy / graphs.FILES["int8"]).exists()


def test_graphs_of_other_weights_are_never_used(copy, scans):
    blind = weights(copy, "model.pt")
    blind["unet.final_conv.bias"] -= 100
    torch.save(blind, copy / "models/model.pt")
    assert engine(copy) == "torch"
    assert not glioseg.segment(**scans, model=copy).tumour_detected


def test_weights_that_change_after_loading_leave_their_graph(volume_run):
    network = Config.read(volume_run, "inference", {"device": "cpu"})["network"]
    assert graphs_of(network, "auto")
    network.unet.final_conv.bias.data[0] += 1e-3
    assert not graphs_of(network, "auto")


def test_a_damaged_graph_is_never_used(copy):
    for kind, following in (("int8", "float32"), ("float32", "torch")):
        path = copy / graphs.FILES[kind]
        path.write_bytes(path.read_bytes()[:-9] if path.exists() else b"")
        assert engine(copy) == following


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "bfloat16"},
        {"features": [32] * 6},
        {"inferer::context": 30},
        {"postprocessing::transforms::1::min_sure_voxels": 1},
        {"handlers": [{"_target_": "StatsHandler"}]},
    ],
)
def test_what_the_plain_model_cannot_honour_goes_through_torch(settings, volume_run):
    assert engine(volume_run, **settings) == "torch"
