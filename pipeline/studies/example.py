"""Pictures of the validation case that stands for a study."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.inference_job import model_of
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.studies import plots
from glioseg.pipeline.studies.trials import Trial
from glioseg.pipeline.training.metrics import dice_of
from glioseg.transforms.core.geometry import Grid, Volume
from glioseg.transforms.core.mask_files import read_mask
from glioseg.transforms.core.scans import read_scans
from glioseg.transforms.core.sequences import TITLES

_MONTAGE_CASES = 39


def example_figures(trial: Trial, settings: Mapping[str, Any]) -> Iterator[tuple[str, Figure]]:
    """Show the case with the median Dice among those that have a tumour."""
    by_id = {case.id: case for case in trial.held_out}
    cases = [by_id[case] for case in trial.validation["cases"]]
    case = cases[_typical(trial)]
    config = Config.read(trial.folder, "inference", settings)
    model = model_of(config)
    result = model.segment(case.item(), model.prepare(case.item()))
    pred = Volume(result.scheme.to_depths(np.asanyarray(result.mask.dataobj)), result.mask.affine)
    scans = read_scans(case.images, case.sequences, case.sequences).volumes
    truth = read_mask(str(case.label), case.require_scheme())
    plane = _fullest_plane(truth, pred.grid.canonical())
    slices = {name: scan.on(plane) for name, scan in scans.items()}
    masks = {"Truth": truth.on(plane, order=0), "Prediction": pred.on(plane, order=0)}
    shown = next(name for name in scans if name in result.sequences)
    yield "sequences", plots.sequences_and_mask(case.id, slices, masks["Truth"])
    title = f"{case.id}, of median Dice in {trial.folder.name}"
    yield "tumour", plots.tumour_in_red(title, slices[shown], masks)
    grid = _square_pixels(scans[shown].grid.canonical())
    if grid.shape[2] > 1:
        yield "montage", plots.montage(f"{case.id}, {TITLES[shown]}", scans[shown].on(grid))
    else:
        title = f"{TITLES[shown]} of the first validation cases"
        yield "montage", plots.montage(title, _middle_slices(cases[:_MONTAGE_CASES], shown, grid))


def _typical(trial: Trial) -> int:
    counts = torch.tensor(trial.validation.get("best", trial.validation["last"])["counts"])
    order = dice_of(counts).nanmean(dim=1).argsort(stable=True)
    true_voxels = counts[order][..., [0, 3]].sum(dim=(1, 2))
    order = order[true_voxels > 0] if true_voxels.any() else order
    return int(order[len(order) // 2])


def _square_pixels(grid: Grid) -> Grid:
    return grid.resized((*grid.isotropic(grid.spacing_mm[:2].min()).shape[:2], grid.shape[2]))


def _axial_plane(grid: Grid, height: int) -> Grid:
    return grid.cropped((*(slice(0, side) for side in grid.shape[:2]), slice(height, height + 1)))


def _fullest_plane(truth: Volume, grid: Grid) -> Grid:
    height = int(truth.on(grid, order=0).sum(axis=(0, 1)).argmax())
    return _axial_plane(_square_pixels(grid), height)


def _middle_slices(cases: Sequence[Case], sequence: str, like: Grid) -> np.ndarray:
    slices = []
    for case in (case for case in cases if sequence in case.sequences):
        scan = read_scans(case.images, case.sequences, [sequence]).reference
        grid = scan.grid.canonical()
        slices.append(scan.on(_axial_plane(grid, grid.shape[2] // 2).resized(like.shape)))
    return np.concatenate([each / (np.abs(each).max() or 1) for each in slices], axis=2)
