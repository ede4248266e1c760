"""Running a study: every run that is left, and then its tables and figures."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from glioseg.pipeline.bundle import fine_tuning
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.settings import data_settings, typed
from glioseg.pipeline.cases.case import Problem, refuse
from glioseg.pipeline.compute import alone, choose_device, gathered, own_share, process_group, rank
from glioseg.pipeline.files import absolute_path, claimed, csv_bytes, write_record
from glioseg.pipeline.model_folders import MEMBERS, find_bundle, is_legacy_run, read_provenance
from glioseg.pipeline.progress import log
from glioseg.pipeline.scoring.outputs import Evaluation
from glioseg.pipeline.studies import plans, plots, results, tables
from glioseg.pipeline.studies.example import example_figures
from glioseg.pipeline.studies.out_of_fold import score_out_of_fold
from glioseg.pipeline.studies.trials import Trial, circumstances
from glioseg.pipeline.versions import versions
from glioseg.transforms.core.errors import InputError, suggestion

_Path = str | PathLike[str]
_Read = Callable[[Mapping[str, Any]], Config]

KINDS = ("sequences", "ablation", "folds")
_PAPER_BUNDLE = "brats_middle_slice"
_LONGEST_WAIT = timedelta(days=30)  # for another process to finish its runs
_RECORD = "study.json"
_WRITES = (
    *("runs", "figures", "hparams", "configs", "masks", MEMBERS.name),
    *("run.json", "scores.csv", "summary.csv", "report.html"),
    *(f"{kind}{ending}" for kind in KINDS for ending in ("", ".*")),
)


@dataclass(frozen=True)
class Study:
    """A study's results.

    Attributes:
        runs, table: a row for each run; and for each variant, as the mean over its seeds.
        out_of_fold: for the folds of a volume bundle, the scores of the held-out cases' masks.
    """

    runs: pd.DataFrame
    table: pd.DataFrame
    out_of_fold: Evaluation | None = None


def study(
    kind: str,
    data: _Path | Sequence[_Path],
    output_dir: _Path,
    *,
    bundle: _Path | None = None,
    start_from: _Path | None = None,
    grid: plans.SettingValues | None = None,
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
        data: a data set, or a list of several.
        bundle: whose recipe to follow; by default, that of `start_from`, or brats_middle_slice.
        start_from: a model that every run fine-tunes.
        grid: for an ablation, the values of each setting, in place of the paper's.
        cross: train every combination in the grid, and not one change at a time.
        folds: how many a cross-validation has.
        seeds: each variant is trained once with each; by default, with the recipe's own.
        overlays, settings: those of train.json, for every run.
    """
    if kind not in KINDS:
        raise InputError(f"There is no study {kind!r}. {suggestion(kind, KINDS)}")
    if (grid is not None or cross) and not (grid and kind == "ablation"):
        raise InputError("A grid needs one or more settings, and only an ablation takes one.")
    root, folder = find_bundle(bundle or start_from or _PAPER_BUNDLE), absolute_path(output_dir)
    if kind == "ablation" and grid is None and root == find_bundle(_PAPER_BUNDLE):
        settings.setdefault("sequences", "t1")
    settings |= data_settings(data, start_from) | {"output_dir": folder}
    root = _legacy_recipe(folder, root) or root

    def read(changes: Mapping[str, Any]) -> Config:
        return Config.read(root, "train", {**settings, **changes}, overlays)

    base = fine_tuning.with_defaults(read({}))
    seeds = list(dict.fromkeys(typed({"seed": seed})["seed"] for seed in seeds or [base["seed"]]))
    with_masks = kind == "folds" and len(base["regions"]) > 1
    with process_group(choose_device(base["device"]), _LONGEST_WAIT), ExitStack() as stack:
        if rank() == 0 and stack.enter_context(claimed(folder, _RECORD, _WRITES)) is None:
            write_record(folder / _RECORD, {"kind": "study", "versions": versions()})
        variants = gathered([] if rank() else _variants(kind, base, grid, cross, folds, folder))
        trials = [Trial(v, s, folder / "runs" / v.run_name(s)) for v in variants for s in seeds]
        failures = gathered(_complete(trials, read, with_masks))
        failed = {problem.case for problem in failures}
        done = [trial for trial in trials if trial.folder.name not in failed]
        result = _report(kind, folder, done, base) if done and rank() == 0 else None
    refuse(failures)
    if result and kind == "folds":
        write_record(folder / MEMBERS, {"members": [f"runs/{t.folder.name}" for t in trials]})
    if result and with_masks:
        result = replace(result, out_of_fold=score_out_of_fold(trials, folder))
    return result


def _legacy_recipe(folder: Path, root: Path) -> Path | None:
    """Return a run that 0.1.0 began in this study, so that those still to come follow its recipe.

    The baseline is the one run of an ablation that varies nothing.
    """
    runs = sorted(folder.glob("runs/*"), key=lambda run: not run.name.startswith(plans.BASELINE))
    bundle = read_provenance(root)["bundle"]
    return next(
        (r for r in runs if is_legacy_run(r) and read_provenance(r)["bundle"] == bundle), None
    )


def _variants(
    kind: str, base: Config, grid: plans.SettingValues | None, cross: bool, folds: int, folder: Path
) -> list[plans.Variant]:
    if kind == "folds":
        return plans.fold_variants(base, folds, folder / "folds")
    if kind == "sequences":
        return plans.grid_variants(plans.SEQUENCES_GRID)
    return plans.grid_variants(grid or plans.ablation_grid(base), base, cross)


def _complete(trials: Sequence[Trial], read: _Read, with_masks: bool) -> list[Problem]:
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
                trial.complete(config_of(trial), with_masks)
            except InputError as error:
                failures.append(Problem(trial.folder.name, str(error)))
    return failures


def _report(kind: str, folder: Path, trials: Sequence[Trial], base: Config) -> Study:
    runs, table = results.by_run(trials), results.by_variant(trials, pool=kind == "folds")
    text = tables.markdown(table, sorted({trial.seed for trial in trials}))
    rows = runs.round(6).to_dict("records")
    tables.write_table(folder / f"{kind}.csv", csv_bytes(rows, runs.columns))
    tables.write_table(folder / f"{kind}.md", text.encode())
    tables.write_hparams(folder / "hparams", trials, runs)
    plots.save(plots.curves(trials), folder / "figures" / f"{kind}_curves.png")
    best = trials[int(runs["dice_pooled"].argmax())]
    for name, figure in example_figures(best, circumstances(base)):
        plots.save(figure, folder / "figures" / f"{kind}_{name}.png")
    log.info("%s\nThe results are in %s", text, folder)
    return Study(runs, table)
