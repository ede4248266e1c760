"""Every standard id of inference.json takes effect, and MONAI's own parts can stand in."""

import json
import shutil
import tarfile

import nibabel as nib
import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai import bundle

import glioseg
from glioseg import InputError
from glioseg.cli import main
from glioseg.pipeline.inference import plain_model
from tests.helpers import BUNDLES, ROOT, dice, read, same_weights, scans_of, voxels, weights

CASE = "phantom_000"
SIGMOID = {"_target_": "Activationsd", "keys": "pred", "sigmoid": True}
WHOLE = {"_target_": "SlidingWindowInferer", "roi_size": [32, 32, 32], "overlap": 0}


class Threshold(torch.nn.Module):
    """A 3D network that takes bright FLAIR for oedema."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv3d(4, 3, 1)
        self.layer.weight.data.zero_()[1, 3] = 10
        self.layer.bias.data.fill_(-15)

    def forward(self, image):
        return self.layer(image)


class Watcher:
    """A handler that keeps each iteration's output."""

    def __init__(self):
        self.outputs = []

    def attach(self, engine):
        engine.add_event_handler(
            Events.ITERATION_COMPLETED, lambda: self.outputs.append(engine.state.output)
        )


def compose(*transforms):
    return {"_target_": "Compose", "transforms": list(transforms)}


@pytest.fixture(scope="module")
def expected(phantoms, volume_run):
    return voxels(glioseg.segment(**scans_of(phantoms / CASE), model=volume_run).mask)


@pytest.fixture
def mask_with(phantoms, volume_run, tmp_path):
    def run(data=phantoms / CASE, **ids):
        glioseg.segment_cases(data, tmp_path / "out", model=volume_run, **{"report": False} | ids)
        return voxels(tmp_path / f"out/{CASE}.nii.gz")

    return run


@pytest.mark.parametrize("name", BUNDLES)
def test_monai_s_checks_need_neither_weights_nor_data(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = glioseg.find_bundle(name) / "configs/inference.json"
    workflow = bundle.ConfigWorkflow(str(config), logging_file=False, workflow_type="infer")
    workflow.initialize()
    assert workflow.check_properties() == []
    with pytest.raises(InputError, match="Point --bundle_root"):
        workflow.evaluator.run()


def test_a_3d_network_with_a_stock_inferer(mask_with, expected, tmp_path):
    mask = mask_with(network={"_target_": f"{__name__}.Threshold"}, inferer=WHOLE)
    assert set(np.unique(mask)) == {0, 2}
    assert dice(mask > 0, expected > 0) > 0.5
    assert read(tmp_path / "out/run.json")["model"]["trained_on"] == []


def test_a_3d_network_with_an_inferer_of_slices_is_refused(mask_with):
    with pytest.raises(InputError, match="The network is 3D"):
        mask_with(network={"_target_": f"{__name__}.Threshold"})


def test_network_def_takes_effect(mask_with):
    with pytest.raises(InputError, match="doesn't fit the config's network"):
        mask_with(network_def={"_target_": f"{__name__}.Threshold"})


def test_a_stock_handler_s_weights_are_the_ones_that_run(mask_with, volume_run, tmp_path):
    blind = weights(volume_run, "model.pt")
    blind["unet.final_conv.bias"] -= 100
    torch.save(blind, tmp_path / "blind.pt")
    loader = {"_target_": "CheckpointLoader", "load_path": str(tmp_path / "blind.pt")}
    assert not mask_with(handlers=[loader | {"load_dict": {"model": "@network"}}]).any()
    assert read(tmp_path / "out/run.json")["model"]["bundle"] == "the config's own network"


def test_handlers_see_each_case_that_is_segmented(mask_with, expected):
    watcher = Watcher()
    for _ in range(2):  # the second time, there is nothing to do
        mask_with(handlers=[watcher])
    (output,) = watcher.outputs
    assert np.array_equal(output["pred"][0], expected)
    assert output["result"].case == output["case"] == CASE


def test_dataset_takes_effect(mask_with, phantoms, expected, tmp_path):
    items = [{"image": [str(path) for path in scans_of(phantoms / CASE).values()]}]
    assert np.array_equal(mask_with(phantoms, **{"dataset::data": items}), expected)
    assert len(list((tmp_path / "out").glob("*.nii.gz"))) == 1


def test_a_stock_dataset_stands_in(mask_with, expected, tmp_path):
    cached = {"_target_": "CacheDataset", "data": "$@cases.items()", "transform": "@preprocessing"}
    assert np.array_equal(mask_with(dataset=cached, report=True), expected)
    assert (tmp_path / f"out/cases/{CASE}.html").exists()


def test_a_stock_loader_chooses_the_cases(mask_with, phantoms, expected, tmp_path):
    loader = {"_target_": "DataLoader", "dataset": "@dataset", "sampler": [3, 0]}
    assert np.array_equal(mask_with(phantoms, dataloader=loader), expected)
    assert {path.name[:11] for path in (tmp_path / "out").glob("*.gz")} == {CASE, "phantom_003"}


def test_a_loader_that_reorders_bare_items_gives_each_its_own_mask(
    phantoms, volume_run, expected, tmp_path
):
    folders = (phantoms / name for name in (CASE, "phantom_003"))
    items = [{"image": list(map(str, scans_of(folder).values()))} for folder in folders]
    loader = {"_target_": "DataLoader", "dataset": "@dataset", "sampler": [1, 0]}
    ids = {"dataset#data": items, "dataloader": loader, "report": False}
    folders = {"bundle_root": str(volume_run), "output_dir": str(tmp_path)}  # and no dataset_dir
    config = str(volume_run / "configs/inference.json")
    bundle.run(config_file=config, logging_file=False, **ids, **folders)
    assert np.array_equal(voxels(tmp_path / f"{CASE}.nii.gz"), expected)


def test_stock_preprocessing_stands_in(mask_with, expected, tmp_path):
    preprocessing = compose(
        {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
        {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS", "labels": None},
        {"_target_": "CropForegroundd", "keys": "image", "source_key": "image"},
        {"_target_": "NormalizeIntensityd", "keys": "image", "nonzero": True, "channel_wise": True},
    )
    assert dice(mask_with(preprocessing=preprocessing) > 0, expected > 0) > 0.99
    preprocessing["transforms"].append({"_target_": "ScaleIntensityd", "keys": "image"})
    assert dice(mask_with(preprocessing=preprocessing) > 0, expected > 0) < 0.9


def test_stock_postprocessing_stands_in(mask_with, expected):
    invert = {"_target_": "Invertd", "keys": "pred", "transform": "@preprocessing"}
    sure = {"_target_": "AsDiscreted", "keys": "pred", "threshold": 0.9}
    mask = mask_with(postprocessing=compose(SIGMOID, invert | {"orig_keys": "image"}, sure))
    assert 0.5 * np.count_nonzero(expected) < np.count_nonzero(mask) < np.count_nonzero(expected)
    assert expected[mask > 0].all()


def test_postprocessing_that_leaves_logits_is_refused(mask_with):
    with pytest.raises(InputError, match="`postprocessing` must end in RestoreMaskd"):
        mask_with(postprocessing=compose())


def test_a_stock_evaluator_stands_in(phantoms, volume_run, expected, tmp_path):
    save = {"_target_": "SaveImaged", "keys": "pred", "output_dir": "@output_dir"}
    evaluator = {
        "_target_": "SupervisedEvaluator",
        "device": "@device",
        "val_data_loader": "@dataloader",
        "network": "@network",
        "inferer": "@inferer",
        "postprocessing": compose("@postprocessing", save | {"separate_folder": False}),
    }
    glioseg.segment_cases(phantoms / CASE, tmp_path, model=volume_run, evaluator=evaluator)
    (path,) = tmp_path.iterdir()
    assert np.array_equal(voxels(path), expected)
    assert np.allclose(nib.load(path).affine, nib.load(scans_of(phantoms / CASE)["flair"]).affine)


def test_segment_refuses_the_ids_that_only_a_folder_uses(phantoms, volume_run):
    with pytest.raises(InputError, match="no use for handlers"):
        glioseg.segment(**scans_of(phantoms / CASE), model=volume_run, handlers=[Watcher()])


def test_an_ensemble_s_members_must_share_their_preprocessing(slice_run, phantoms, tmp_path):
    other = shutil.copytree(slice_run, tmp_path / "other")
    config = other / "configs/inference.json"
    config.write_text(json.dumps(read(config) | {"image_size": 96}))
    with pytest.raises(InputError, match="in its image_size"):
        glioseg.segment(**scans_of(phantoms / CASE), model=slice_run, ensemble=[other])


def test_a_fault_in_the_program_keeps_its_traceback_and_stops_no_other_case(
    phantoms, volume_run, tmp_path, monkeypatch
):
    def faulty(item, *arguments):
        return 1 / 0 if item["case"] == CASE else original(item, *arguments)

    original = plain_model.segmentation
    monkeypatch.setattr(plain_model, "segmentation", faulty)
    arguments = [phantoms, "-o", tmp_path, "--model", volume_run, "--no-report", "--device=cpu"]
    with pytest.raises(ZeroDivisionError) as caught:
        main(["segment", *map(str, arguments)])
    assert caught.traceback[-1].name == "faulty"
    assert len(list(tmp_path.glob("*.nii.gz"))) == 5
    assert [failure["case"] for failure in read(tmp_path / "run.json")["failures"]] == [CASE]


def test_the_inference_config_of_0_1_0_runs_under_monai_and_gives_its_parts(tmp_path):
    with tarfile.open(ROOT / "tests/stored/runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    config = tmp_path / "volume/configs/inference.json"
    folders = {"bundle_root": "volume", "dataset_dir": "data", "output_dir": "out"}
    settings = {id_: str(tmp_path / name) for id_, name in folders.items()}
    settings |= {"precision": "float32", "device": "cpu", "report": False}
    bundle.run(config_file=str(config), logging_file=False, **settings)
    then = sorted((tmp_path / "volume_masks").glob("*.nii.gz"))
    differing = [np.sum(voxels(path) != voxels(tmp_path / "out" / path.name)) for path in then]
    assert max(differing) <= 2  # another CPU may round a voxel or two otherwise

    network = bundle.ConfigParser(read(config) | settings).get_parsed_content("network")
    assert same_weights(network.state_dict(), weights(tmp_path / "volume", "model.pt"))
