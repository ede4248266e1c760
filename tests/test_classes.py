"""The four-class bundle's own parts."""

import pandas as pd
import pytest
import torch
from monai.data import Dataset

import glioseg
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.inference.axial import AxialInferer
from glioseg.pipeline.training.slices import SliceBatches
from glioseg.transforms import RegionProbabilitiesd, whole_volume_preprocessing
from glioseg.transforms.classes import regions_to_classes
from tests.helpers import voxels


def test_classes_and_regions_agree():
    # Background, necrosis, oedema and enhancing tumour, as TC, WT and ET.
    regions = torch.tensor([[0, 0, 0], [1, 1, 0], [0, 1, 0], [1, 1, 1]]).float()
    assert regions_to_classes(regions).tolist() == [0, 1, 2, 3]
    chances = torch.tensor([0.1, 0.2, 0.3, 0.4])
    assert torch.allclose(
        RegionProbabilitiesd("pred")({"pred": chances.log()})["pred"], chances @ regions
    )
    binary = RegionProbabilitiesd("pred", ["WT"])({"pred": torch.tensor([0.2, 0.8]).log()})
    assert binary["pred"].item() == pytest.approx(0.8)


def test_the_network_has_the_paper_s_size():
    network = Config.read(glioseg.find_bundle("brats_multiclass"), "train", {})["network_def"]
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(3_297_793, rel=0.01)
    assert network(torch.zeros(1, 4, 240, 240)).shape == (1, 4, 240, 240)


@pytest.mark.parametrize("shape", [(21, 30, 5), (33, 50, 2)])
def test_axial_slices_return_to_their_places(shape):
    image = torch.rand(1, 2, *shape)
    assert torch.equal(AxialInferer(32, "float32")(image, lambda slices: slices), image)


def test_an_epoch_takes_slices_from_throughout_each_brain(phantoms, tmp_path):
    dataset = Dataset(glioseg.find_cases(phantoms).items()[:1], whole_volume_preprocessing())
    sample = dataset[0]
    height = sample["image"].shape[3]
    batches = list(SliceBatches(dataset, 5, height, 96, tmp_path, torch.device("cpu")))
    assert {batch["image"].shape[1:] for batch in batches} == {(4, 96, 96)}
    assert sum(int(batch["label"].sum()) for batch in batches) == sample["label"].sum()


def test_the_result_says_on_which_slices_the_tumour_is(class_run, phantoms, tmp_path):
    glioseg.segment_cases(phantoms / "phantom_000", tmp_path, model=class_run)
    (row,) = pd.read_csv(tmp_path / "volumes.csv").itertuples()
    slices = voxels(tmp_path / "phantom_000.nii.gz").any(axis=(0, 1)).nonzero()[0]
    assert row.tumour_detected
    assert row.tumour_slices == f"{slices[0]} to {slices[-1]}"
    assert row.tumour_slices in (tmp_path / "report.html").read_text()
