"""Running a study: every run that is left, and then its tables and figures."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.folders import find_bundle, require_outside_bundles
from glioseg.pipeline.bundle.settings import absolute, typed
from glioseg.pipeline.cases.case import Problem, refuse
from glioseg.pipeline.compute import alone, choose_device, gathered, own_share, process_group, rank
from glioseg.pipeline.files import LOCK_NAME, locked, write_bytes, write_csv, write_record
from glioseg.pipeline.progress import log
from glioseg.pipeline.studies import plans, plots, results, tables
from glioseg.pipeline.studies.example import example_figures
from glioseg.pipeline.studies.trials import Trial
from glioseg.pipeline.versions import versions
from glioseg.transforms.core.errors import InputError, suggestion

_Path = str | PathLike[str]
_Read = Callable[[Mapping[str, Any]], Config]

KINDS = ("sequences", "ablation", "folds")
_PAPER_BUNDLE = "brats_middle_slice"
_LONGEST_WAIT = timedelta(days=30)  # for another process to finish its runs


@dataclass(frozen=True)
class Study:
    """A study's results: a row for each of its `runs`, and in `table` their means over seeds."""

    runs: pd.DataFrame
    table: pd.DataFrame


def study(
    kind: str,
    data: _Path,
    output_dir: _Path,
    *,
    bundle: _Path | None = None,
    grid: plans.Grid | None = None,
    cross: bool = False,
    folds: int = 5,
    seeds: Sequence[int] = (),
    overlays: Sequence[_Path] = (),
    **settings: Any,
) -> Study | None:
    """Run a study in `output_dir`, or go on with it. Under torchrun, other ranks return None.

    If a run fails, an InputError names it once the others' results are written.

    Args:
        kind: sequences, ablation or folds.
        bundle: whose recipe to follow; by default, brats_middle_slice.
        grid: for an ablation, the values of each setting, in place of the paper's.
        cross: train every combination in the grid, and not one change at a time.
        seeds: each variant is trained once with each; by default, with the recipe's own.
        settings: those of train.json, for every run.
    """
    if kind not in KINDS:
        raise InputError(f"There is no study {kind!r}. {suggestion(kind, KINDS)}")
    if (grid is not None or cross) and not (grid and kind == "ablation"):
        raise InputError("A grid needs one or more settings, and only an ablation takes one.")
    root, folder = find_bundle(bundle or _PAPER_BUNDLE), Path(absolute(output_dir))
    require_outside_bundles(folder)
    if kind == "ablation" and grid is None and root == find_bundle(_PAPER_BUNDLE):
        settings.setdefault("sequences", "t1")

    def read(changes: Mapping[str, Any]) -> Config:
        return Config.read(root, "train", {"dataset_dir": data, **settings, **changes}, overlays)

    base = read({})
    seeds = list(dict.fromkeys(typed({"seed": seed})["seed"] for seed in seeds or [base["seed"]]))
    with process_group(choose_device(base["device"]), _LONGEST_WAIT), ExitStack() as stack:
        if rank() == 0:
            stack.enter_context(locked(folder))
            _claim(folder)
        variants = gathered([] if rank() else _variants(kind, base, grid, cross, folds, folder))
        trials = [Trial(v, s, folder / "runs" / v.run_name(s)) for v in variants for s in seeds]
        failures = gathered(_complete(trials, read))
        failed = {problem.case for problem in failures}
        done = [trial for trial in trials if trial.folder.name not in failed]
        result = _report(kind, folder, done, base["device"]) if done and rank() == 0 else None
    refuse(failures)
    return result


def _claim(folder: Path) -> None:
    if not (folder / "study.json").exists():
        ours = ("runs", "folds", "figures", "hparams", "configs", "run.json", *KINDS)
        for path in folder.iterdir():
            if path.name != LOCK_NAME and (path.name in ours or path.stem in ours):
                raise InputError(f"{folder} already holds {path.name}. Choose another folder.")
        write_record(folder / "study.json", {"kind": "study", "versions": versions()})


def _variants(
    kind: str, base: Config, grid: plans.Grid | None, cross: bool, folds: int, folder: Path
) -> list[plans.Variant]:
    if kind == "folds":
        return plans.fold_variants(base, folds, folder / "folds")
    if kind == "sequences":
        return plans.grid_variants(plans.SEQUENCES_GRID)
    return plans.grid_variants(grid or plans.ablation_grid(base), base, cross)


def _complete(trials: Sequence[Trial], read: _Read) -> list[Problem]:
    def config_of(trial: Trial) -> Config:
        return read({**trial.variant.changes, "seed": trial.seed, "output_dir": trial.folder})

    for trial in trials:  # so that a mistyped setting costs no training
        if not config_of(trial)["epochs"]:
            raise InputError("A study's runs need one epoch or more.")
    failures, share = [], own_share(trials)
    with alone():
        for number, trial in enumerate(share, 1):
            log.info("Run %d of %d: %s", number, len(share), trial.folder.name)
            try:
                trial.complete(config_of(trial))
            except InputError as error:
                failures.append(Problem(trial.folder.name, str(error)))
    return failures


def _report(kind: str, folder: Path, trials: Sequence[Trial], device: str) -> Study:
    runs, table = results.by_run(trials), results.by_variant(trials, pool=kind == "folds")
    text = tables.markdown(table, sorted({trial.seed for trial in trials}))
    write_csv(folder / f"{kind}.csv", runs.round(6).to_dict("records"), runs.columns)
    write_bytes(folder / f"{kind}.md", text.encode())
    tables.write_hparams(folder / "hparams", trials, runs)
    plots.save(plots.curves(trials), folder / "figures" / f"{kind}_curves.png")
    for name, figure in example_figures(trials[int(runs["dice_pooled"].argmax())], device):
        plots.save(figure, folder / "figures" / f"{kind}_{name}.png")
    log.info("%s\nThe results are in %s", text, folder)
    return Study(runs, table)
