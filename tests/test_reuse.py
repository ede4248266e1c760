import itertools
import json
import re
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from monai import bundle
from monai.fl.client import MonaiAlgo
from monai.fl.utils.exchange_object import ExchangeObject

import glioseg
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.jobs import run_job
from tests.helpers import (
    BUNDLES,
    QUICK,
    ROOT,
    TORCHRUN,
    bundle_arguments,
    dice,
    python,
    read,
    same_weights,
    scans_of,
    voxels,
    weights,
)

FILES = (
    *(
        "LICENSE",
        "models/model.pt",
        "models/provenance.json",
        "docs/README.md",
        "docs/data_license.txt",
    ),
    *(
        f"configs/{name}.json"
        for name in ("train", "evaluate", "inference", "multi_gpu_train", "metadata")
    ),
)


@pytest.fixture(params=[*BUNDLES, "volume_run"])
def root(request):
    name = request.param
    return glioseg.find_bundle(name) if name in BUNDLES else request.getfixturevalue(name)


def example_for(root):
    image = read(root / "configs/metadata.json")["network_data_format"]["inputs"]["image"]
    return torch.rand(2, image["num_channels"], 96, 128)


def trained(root):
    return Config.read(root, "inference", {"device": "cpu"})["network"]


def test_the_zoo_s_checks(root, tmp_path):
    assert all(0 < (root / name).stat().st_size < 25_000_000 for name in FILES)
    metadata = read(root / "configs/metadata.json")
    assert metadata["version"] in metadata["changelog"]
    for name, kind in (("train", "train"), ("inference", "infer")):
        workflow = bundle.ConfigWorkflow(
            str(root / f"configs/{name}.json"), logging_file=False, workflow_type=kind
        )
        workflow.bundle_root = str(root)
        workflow.initialize()
        assert workflow.check_properties() == []
    files = {
        "meta_file": str(root / "configs/metadata.json"),
        "config_file": str(root / "configs/inference.json"),
    }
    bundle.verify_net_in_out("network_def", **files)
    bundle.ckpt_export("network_def", tmp_path / "model.ts", bundle_root=str(root), **files)
    image = example_for(root)
    assert torch.allclose(
        torch.jit.load(tmp_path / "model.ts").eval()(image), trained(root)(image), atol=1e-3
    )


def test_training_and_inference_define_one_model(root):
    parts = [
        Config.read(root, job, {}).definitions(["network_def", "preprocessing", "inferer"])
        for job in ("train", "inference")
    ]
    assert parts[0] == parts[1]


def test_every_bundle_has_the_shared_entries_as_they_are_written_once():
    configs = runpy.run_path(str(ROOT / "bundles/shared/spread.py"))["whole_configs"]()
    assert len(configs) == 9
    assert [path for path, config in configs.items() if read(path) != config] == []


def test_configs_name_only_the_flat_namespace(root):
    texts = "".join(path.read_text() for path in root.glob("configs/*.json"))
    names = set(re.findall(r'"_target_": "glioseg\.([\w.]+)"', texts))
    assert len(names) > 20
    assert names <= set(glioseg.__all__)


def test_monai_s_load_returns_the_trained_network(root):
    network, image = (
        bundle.load(root.name, bundle_dir=root.parent, device="cpu").eval(),
        example_for(root),
    )
    assert torch.equal(network(image), trained(root)(image))


def test_a_stranger_s_script_gets_our_mask(root, phantoms):
    parser = bundle.ConfigParser()
    parser.read_config(root / "configs/inference.json")
    network = parser.get_parsed_content("network_def")
    network.load_state_dict(weights(root, "model.pt"))
    scans = scans_of(phantoms / "phantom_000")
    data = parser.get_parsed_content("preprocessing")({"image": list(scans.values())})
    data["pred"] = parser.get_parsed_content("inferer")(data["image"][None], network)[0]
    mask = parser.get_parsed_content("postprocessing")(data)["pred"]
    assert mask.any()
    ours = voxels(glioseg.segment(**scans, model=root, device="cpu").mask)
    assert dice(np.asarray(mask[0]) > 0, ours > 0) > 0.98  # ours may be computed in 8 bits


def test_two_rounds_of_federated_training(run, phantoms, tmp_path):
    root = shutil.copytree(run, tmp_path / "site")
    settings = {"dataset_dir": str(phantoms), "output_dir": str(tmp_path / "work")}
    client = MonaiAlgo(
        str(root), send_weight_diff=False, train_kwargs=dict(settings), eval_kwargs=dict(settings)
    )
    client.initialize()
    rounds = [weights(root, "model.pt")]
    for _ in range(2):
        client.train(ExchangeObject(weights=rounds[-1]))
        rounds.append(
            {name: tensor.clone() for name, tensor in client.get_weights().weights.items()}
        )
        assert not same_weights(*rounds[-2:])
        assert client.evaluate(ExchangeObject(weights=rounds[-1])).metrics["dice_pooled"] > 0.3
    client.finalize()
    if client.train_workflow.parser["schedule"]:  # it spans the recipe's epochs, not each round
        steps, epochs = client.trainer.state.epoch_length, client.train_workflow.parser["epochs"]
        factor = glioseg.warm_up_and_decay((2 * steps - 0.5) / (epochs * steps))
        assert client.trainer.state.metrics["learning_rate"] == pytest.approx(0.01 * factor)


def test_two_ranks_end_with_equal_weights(phantoms, tmp_path):
    script = tmp_path / "ranks.py"
    script.write_text(
        "import json, os, sys, torch, glioseg\n"
        "from glioseg.pipeline.bundle.config import Config\n"
        "from glioseg.pipeline.bundle.jobs import run_job\n"
        "torch.distributed.init_process_group('gloo')\n"
        "for name, settings in json.loads(sys.argv[1]).items():\n"
        "    root = glioseg.find_bundle(settings.pop('bundle', name))\n"
        "    settings |= {'dataset_dir': sys.argv[2], 'output_dir': name, 'device': 'cpu'}\n"
        "    config = Config.read(root, 'train', settings, ['multi_gpu_train.json'])\n"
        "    run_job(config)\n"
        "    torch.save(config['network'].state_dict(), name + os.environ['RANK'])\n"
        "torch.distributed.destroy_process_group()\n"
    )
    python(*TORCHRUN, script, json.dumps(QUICK), phantoms, cwd=tmp_path)
    for name, rank in itertools.product(BUNDLES, (0, 1)):
        assert same_weights(torch.load(tmp_path / f"{name}{rank}"), weights(tmp_path / name))


def test_two_ranks_score_each_case_once(volume_run, data, tmp_path):
    shutil.rmtree(data / "phantom_005")  # five cases, which two ranks can't share evenly
    settings = {"dataset_dir": data, "side": "all", "device": "cpu", "precision": "float32"}
    python(
        *TORCHRUN,
        *bundle_arguments(volume_run, ["train.json", "evaluate.json"], **settings),
        cwd=tmp_path,
    )
    alone = run_job(
        Config.read(volume_run, "evaluate", settings | {"output_dir": tmp_path / "alone"})
    )
    assert len(alone.scores) == 15
    shared = pd.read_csv(tmp_path / "evaluation/scores.csv")
    assert shared["case"].tolist() == alone.scores["case"].tolist()
    assert shared["dice"].tolist() == pytest.approx(alone.scores["dice"].tolist(), abs=1e-3)
    assert read(tmp_path / "evaluation/metrics.json") == pytest.approx(
        read(tmp_path / "alone/metrics.json"), abs=1e-4
    )
