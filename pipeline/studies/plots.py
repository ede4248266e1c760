"""The papers' figures: training curves, and one case's scans with its tumour."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glioseg.pipeline.files import write_bytes
from glioseg.pipeline.reports.drawing import greys, upright
from glioseg.pipeline.studies.plans import BASELINE
from glioseg.pipeline.studies.trials import Trial
from glioseg.transforms.core.sequences import TITLES

_CURVES = {"loss": "Loss", "accuracy": "Accuracy", "dice_pooled": "Dice, pooled"}
_OKABE_ITO = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MONTAGE_COLUMNS = 13


def save(figure: Figure, path: Path) -> None:
    """Write a figure as a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    write_bytes(path, buffer.getbuffer())


def curves(trials: Sequence[Trial]) -> Figure:
    """Draw a row for each setting, with the baseline in each; a variant's seeds share a colour."""
    settings = list({t.variant.setting: None for t in trials if t.variant.changes}) or [BASELINE]
    figure = Figure((14, 3.4 * len(settings)), layout="constrained")
    grid = figure.subplots(len(settings), len(_CURVES), squeeze=False)
    for setting, row in zip(settings, grid, strict=True):
        shown = [trial for trial in trials if trial.variant.setting in (setting, BASELINE)]
        values = list({trial.variant.value: None for trial in shown})
        colours = {value: _OKABE_ITO[n % len(_OKABE_ITO)] for n, value in enumerate(values)}
        for axes, (name, title) in zip(row, _CURVES.items(), strict=True):
            for trial in shown:
                _draw_history(axes, trial, name, colours[trial.variant.value])
            axes.set(xlabel="Epoch", title=title, yscale="log" if name == "loss" else "linear")
            axes.xaxis.get_major_locator().set_params(integer=True)
        keys = {value or BASELINE: Line2D([], [], color=c) for value, c in colours.items()}
        keys |= {"validation": Line2D([], [], color="grey")}
        keys |= {"training": Line2D([], [], color="grey", linestyle=":")}
        legend = row[-1].legend(keys.values(), keys, title=setting, bbox_to_anchor=(1, 1), loc=2)
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)
    return figure


def _draw_history(axes: Axes, trial: Trial, name: str, colour: str) -> None:
    for side, style in (("training", ":"), ("validation", ".-")):
        points = trial.history.set_index("epoch")[f"{side}/{name}"].dropna()
        axes.plot(points, style, color=colour, linewidth=1.2, markersize=2)


def sequences_and_mask(case: str, slices: Mapping[str, np.ndarray], depths: np.ndarray) -> Figure:
    """Draw one slice of each sequence, and beside them the mask's tissues."""
    tiles = {TITLES[name]: greys(upright(scan)) for name, scan in slices.items()}
    return _panels(case, tiles | {"True mask": upright(depths) * (255 // max(depths.max(), 1))})


def tumour_in_red(case: str, scan: np.ndarray, masks: Mapping[str, np.ndarray]) -> Figure:
    """Draw a slice once for each mask, with its whole tumour in red."""
    grey = np.repeat(greys(upright(scan))[..., None], 3, axis=2)
    red = grey // 3 + np.array([170, 0, 0], np.uint8)
    tiles = {
        name: np.where(upright(mask)[..., None] > 0, red, grey) for name, mask in masks.items()
    }
    return _panels(case, {"Scan": grey} | tiles)


def montage(title: str, volume: np.ndarray) -> Figure:
    """Draw the slices of (X, Y, N) in rows."""
    count = volume.shape[2]
    columns = min(_MONTAGE_COLUMNS, count)
    tiles = [upright(tile) for tile in np.moveaxis(greys(volume), 2, 0)]
    tiles += [np.zeros_like(tiles[0])] * (-count % columns)
    sheet = np.block([tiles[start : start + columns] for start in range(0, len(tiles), columns)])
    return _panels(title, {"": sheet}, inches=13)


def _panels(title: str, tiles: Mapping[str, np.ndarray], inches: float = 3) -> Figure:
    height, width = next(iter(tiles.values())).shape[:2]
    figure = Figure((inches * len(tiles), inches * height / width + 1), layout="constrained")
    figure.suptitle(title, parse_math=False)
    figure.supxlabel("The patient's right is on the left.", fontsize="small")
    row = figure.subplots(1, len(tiles), squeeze=False)[0]
    for axes, (name, tile) in zip(row, tiles.items(), strict=True):
        axes.imshow(tile, cmap="gray", vmin=0, vmax=255)
        axes.set_title(name)
        axes.set_axis_off()
    return figure
