"""A study's results as a Markdown table, and in TensorBoard's HParams tab."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from torch.utils.tensorboard import SummaryWriter

from glioseg.pipeline.files import write_bytes
from glioseg.pipeline.measuring.annotations import keep_copy
from glioseg.pipeline.studies.trials import Trial
from glioseg.pipeline.training.metrics import METRICS

_COLUMNS = {
    "setting": "Setting",
    "value": "Value",
    "patients": "Patients",
    "accuracy": "Accuracy",
    "dice_pooled": "Dice, pooled",
    "dice_mean": "Dice, mean",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "loss": "Loss",
    "dice_pooled_sd": "Seeds' SD of pooled Dice",
    "rank_by_accuracy": "Rank by accuracy",
    "rank_by_dice": "Rank by Dice",
    "best_epoch": "Best epoch",
    "best_dice_pooled": "Its pooled Dice",
}
# TensorBoard's table has one set of columns for all the studies in a folder.
_RECIPE = (
    *("sequences", "batch_size", "epochs", "loss_name", "optimizer_name", "learning_rate"),
    *("dropout", "seed"),
)
_METHOD = (
    "Figures are of the last epoch unless they say otherwise, on validation patients, and are "
    "means over the seeds ({seeds}). Brackets hold 95% intervals over patients."
)
_FLATTERY = " Ranks and a best epoch are chosen on these same patients, which flatters the winner."


def write_table(path: Path, content: bytes) -> None:
    """Write a table. One that differs may be annotated, or another grid's, so a copy is kept."""
    if path.exists() and path.read_bytes() != content:
        keep_copy(path)
    write_bytes(path, content)


def markdown(table: pd.DataFrame, seeds: Sequence[int]) -> str:
    """Return the variants' table, with a paragraph on how to read it."""
    columns = [column for column in _COLUMNS if column in table]
    rows = [[_COLUMNS[column] for column in columns], ["---"] * len(columns)]
    rows += [[_cell(row, column) for column in columns] for row in table.to_dict("records")]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    method = _METHOD.format(seeds=", ".join(map(str, seeds)))
    return "\n".join([*lines, "", method + _FLATTERY * ("rank_by_dice" in table), ""])


def _cell(row: Mapping[Any, Any], column: str) -> str:
    value = row[column]
    if isinstance(value, str):
        return re.sub(r"[\\|<>\[\]`*&]", r"\\\g<0>", " ".join(value.split()))
    if isinstance(value, int) or column == "best_epoch":
        return f"{value:g}"
    digits = 4 if column in ("accuracy", "specificity", "loss") else 3
    low, high = row.get(f"{column}_low"), row.get(f"{column}_high")
    interval = "" if low is None else f" ({low:.{digits}f} to {high:.{digits}f})"
    return f"{value:.{digits}f}{interval}"


def write_hparams(folder: Path, trials: Sequence[Trial], runs: pd.DataFrame) -> None:
    """Write each run's settings and last figures for TensorBoard's HParams tab."""
    varied = [name for t in trials if t.variant.setting != "fold" for name in t.variant.changes]
    for trial, row in zip(trials, runs.to_dict("records"), strict=True):
        names = (n for n in (*_RECIPE, *varied) if n in trial.recipe)
        hparams = {name: _plain(trial.recipe[name]) for name in names}
        hparams["fold"] = trial.variant.value if trial.variant.setting == "fold" else "none"
        metrics = {f"last/{name}": row[name] for name in ("loss", *METRICS)}
        shutil.rmtree(folder / trial.folder.name, ignore_errors=True)
        with SummaryWriter(str(folder / trial.folder.name)) as writer:
            writer.add_hparams(hparams, metrics, run_name=".", global_step=int(row["epoch"]))


def _plain(value: Any) -> str | float:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return value if isinstance(value, int | float) else str(value)
