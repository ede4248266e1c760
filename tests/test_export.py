import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
import torch
from monai import bundle
from monai.networks.nets import SegResNet

import glioseg
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.inference.tracing import float_graph
from glioseg.transforms.core.runtime import open_session
from tests.helpers import QUICK, read, scans_of, voxels


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """Gives a run's three files without their suffix, exporting it the first time."""
    folder = tmp_path_factory.mktemp("exports")

    def exported(run):
        if not (folder / f"{run.name}.zip").exists():
            assert main(["export", str(run), "-o", str(folder)]) == 0
        return folder / run.name

    return exported


@pytest.fixture(scope="module")
def scans(phantoms):
    return scans_of(phantoms / "phantom_000")


def logits_of(graph, image):
    return open_session(graph).run(None, {"image": image.numpy()})[0]


def test_the_files_compute_the_network_at_any_size(run, exports):
    network = Config.read(run, "inference", {"device": "cpu"})["network"].requires_grad_(False)
    channels = read(run / "configs/metadata.json")["network_data_format"]["inputs"]["image"]
    image = torch.rand(2, channels["num_channels"], 240, 112)
    script, graph = (exports(run).with_suffix(suffix) for suffix in (".ts", ".onnx"))
    assert torch.allclose(torch.jit.load(script)(image), network(image), atol=1e-3)
    assert np.allclose(logits_of(graph, image), network(image), atol=1e-3)
    image[..., 233:, :] = image[..., 105:] = 0
    odd = logits_of(graph, image[..., :233, :105].contiguous())
    assert np.allclose(odd, network(image)[..., :233, :105], atol=1e-3)
    assert logits_of(graph, image[..., :1, :7].contiguous()).shape[2:] == (1, 7)


def test_a_user_s_model_card_outlives_resuming_and_is_exported(phantoms, tmp_path):
    run, settings = tmp_path / "run", QUICK["brats_middle_slice"] | {"epochs": 1}
    glioseg.train(phantoms, run, **settings)
    provenance = read(run / "models/provenance.json")
    del provenance["kept"]  # as a kill just before the end leaves it
    (run / "models/provenance.json").write_text(json.dumps(provenance))
    (run / "docs/figures").mkdir()
    own = ["docs/README.md", "docs/data_license.txt", "docs/figures/curve.svg"]
    for name in own:
        (run / name).write_text("Mine")
    glioseg.train(phantoms, run, **settings)
    assert main(["export", str(run), "-o", str(tmp_path)]) == 0
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        assert [archive.read(f"run/{name}") for name in own] == [b"Mine"] * 3


def test_a_3d_network_becomes_a_graph_too():
    network = SegResNet(init_filters=8, in_channels=2, blocks_down=(1, 1), blocks_up=(1,)).eval()
    image = torch.rand(1, 2, 48, 32, 32)
    graph = float_graph(network, 2).SerializeToString()
    assert np.allclose(logits_of(graph, image), network(image).detach(), atol=1e-2)


def test_the_onnx_file_alone_gives_the_same_mask(run, exports, scans, tmp_path):
    alone = shutil.copy(exports(run).with_suffix(".onnx"), tmp_path / "colleague.onnx")
    # Only the whole-volume bundle runs in 8 bits; the others' `auto` may be bfloat16 in torch.
    settings = {"precision": "auto" if "volume" in run.name else "float32", "device": "cpu"}
    expected = glioseg.segment(**scans, model=run, **settings)
    flags = [f"--{name}={path}" for name, path in scans.items()]
    assert main(["segment", *flags, "-o", str(tmp_path / "out"), "--model", str(alone)]) == 0
    assert voxels(expected.mask).any()
    assert np.array_equal(voxels(tmp_path / "out/phantom_000.nii.gz"), voxels(expected.mask))
    trained_on = read(tmp_path / "out/run.json")["model"]["trained_on"]
    assert trained_on == read(run / "models/provenance.json")["trained_on"]


def test_the_onnx_file_says_how_to_use_it(volume_run, exports):
    session = open_session(exports(volume_run).with_suffix(".onnx"))
    metadata = session.get_modelmeta().custom_metadata_map
    assert "RAS" in metadata["preprocessing"]
    assert metadata["output"] == "The logits of TC, WT, ET."
    assert json.loads(metadata["settings"])["planes"] == ["axial", "coronal", "sagittal"]
    assert "min_sure_voxels" in json.loads(metadata["clean_up"])


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda record: None, "does not say how"),
        (lambda record: record | {"own_parts": ["inferer"]}, "its own inferer"),
        (lambda record: record | {"format_version": 99}, "Upgrade glioseg"),
        (lambda record: record | {"settings": {"sequences": "$print(1)"}}, "can't be"),
    ],
)
def test_a_file_that_cannot_give_our_mask_is_refused(
    change, finding, slice_run, exports, scans, tmp_path
):
    graph = onnx.load(exports(slice_run).with_suffix(".onnx"))
    record = change(json.loads({p.key: p.value for p in graph.metadata_props}["glioseg"]))
    onnx.helper.set_model_props(graph, {"glioseg": json.dumps(record)} if record else {})
    onnx.save(graph, tmp_path / "changed.onnx")
    with pytest.raises(InputError, match=finding):
        glioseg.segment(**scans, model=tmp_path / "changed.onnx")


def test_a_file_that_is_no_graph_is_refused(scans, tmp_path):
    (tmp_path / "broken.onnx").write_bytes(b"half a download")
    with pytest.raises(InputError, match="no ONNX file"):
        glioseg.segment(**scans, model=tmp_path / "broken.onnx")


def test_the_zip_gives_the_same_mask_and_holds_nothing_of_the_cases(
    volume_run, exports, phantoms, scans, tmp_path
):
    archive, name = exports(volume_run).with_suffix(".zip"), volume_run.name
    bundle.download(url=archive.as_uri(), name=name, bundle_dir=tmp_path, source="github")
    masks = [glioseg.segment(**scans, model=root).mask for root in (volume_run, tmp_path / name)]
    assert np.array_equal(*map(voxels, masks))
    files = [path for path in (tmp_path / name).rglob("*") if path.is_file()]
    assert not any(bytes(phantoms) in path.read_bytes() for path in files)
    with zipfile.ZipFile(next(tmp_path.glob("*/wheels/glioseg-*.whl"))) as wheel:
        assert {"glioseg/transforms/load.py", "glioseg/data_manifest.json"} <= set(wheel.namelist())


def test_an_export_replaces_nothing(slice_run, exports, capsys):
    assert main(["export", str(slice_run), "-o", str(exports(slice_run).parent)]) == 1
    assert "already holds" in capsys.readouterr().err
