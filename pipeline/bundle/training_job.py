"""The training job: check the config and the cases, claim the folder, train and record."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from glioseg.pipeline.bundle import fine_tuning, run_folder
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.effects import require_effects, require_fair_key_metric
from glioseg.pipeline.bundle.engines import build_engines, plan_steps, with_same_data
from glioseg.pipeline.bundle.graphs import write_graphs
from glioseg.pipeline.bundle.references import look_up
from glioseg.pipeline.cases.case import Case, refuse, some
from glioseg.pipeline.cases.find import NO_DATA
from glioseg.pipeline.cases.patients import patient_key, patient_keys
from glioseg.pipeline.compute import gathered, rank, wait_for_all
from glioseg.pipeline.files import claimed, write_record
from glioseg.pipeline.model_folders import PROVENANCE, WEIGHTS, is_legacy_run
from glioseg.pipeline.progress import log
from glioseg.pipeline.training.cache import RUN_CACHE
from glioseg.pipeline.training.checkpoints import CHECKPOINT
from glioseg.pipeline.training.cohort import LOADER_SCHEME, cases_of, items_of
from glioseg.pipeline.training.history import Row, described
from glioseg.pipeline.training.loop import TrainingLoop
from glioseg.pipeline.training.truth import warn_without_enhancement
from glioseg.transforms.core.errors import InputError

Provenance = Mapping[str, Any]

_OTHER_RUN = "a different run; what differs is {}. To train on from its weights, add --from"


def train(config: Config) -> Path:
    """Train as the config says, or go on with the same run in its folder; return that folder."""
    folder = Path(config["output_dir"])
    is_legacy = is_legacy_run(folder)
    config = _own_recipe(config, folder) if is_legacy else fine_tuning.with_defaults(config)
    require_effects(config)
    recipe = run_folder.stored_recipe(config)
    engines = build_engines(config)
    sides = _sides(config)
    identity = run_folder.data_fingerprint(config)
    identity |= {} if is_legacy else run_folder.recipe_fingerprint(recipe)
    with ExitStack() as stack:
        conflict = partial(_conflict, identity, is_legacy)
        claim = claimed(folder, PROVENANCE, run_folder.RUN_FILES, conflict)
        (provenance,) = gathered([] if rank() else [stack.enter_context(claim)])
        if provenance and "kept" in provenance and (folder / WEIGHTS).exists():
            log.info("%s is finished, at %s", folder, described(provenance["kept"]))
        else:
            engines.prepare()
            if not provenance:
                provenance = run_folder.new_provenance(config, sides) | {"fingerprint": identity}
                provenance |= plan_steps(config, engines)
            if rank() == 0 and not is_legacy:
                write_record(folder / PROVENANCE, provenance)
                run_folder.write_bundle(config, recipe, sides, folder)
            wait_for_all()
            kept = _run(config, engines, provenance, sides["validation"])
            if rank() == 0:
                _finish(config, provenance | {"kept": kept}, folder)
    if rank() == 0:
        fine_tuning.report(folder)
    return folder


def _conflict(identity: Mapping[str, str], is_legacy: bool, earlier: Provenance) -> str | None:
    """Say how a folder's run differs from this one. `_own_recipe` checks 0.1.0's settings."""
    stored = earlier.get("fingerprint", {})
    names = identity if is_legacy else {**stored, **identity}
    changed = sorted(name for name in names if stored.get(name) != identity.get(name))
    return _OTHER_RUN.format(", ".join(changed)) if changed else None


def _run(config: Config, engines: TrainingLoop, plan: Provenance, validation: list[Case]) -> Row:
    if plan["epochs"] != config["epochs"]:  # so that every schedule spans the planned epochs
        length = dict.fromkeys(("epochs", "train::trainer::max_epochs"), plan["epochs"])
        engines = build_engines(with_same_data(config, length))
    if not config["init_from"]:
        return engines.run(plan["steps_per_epoch"])
    log.info("Fine-tuning at a learning rate of %g.", config["learning_rate"])
    comparison = fine_tuning.Comparison(config, validation, Path(config["output_dir"]))
    kept = engines.run(plan["steps_per_epoch"], comparison.start)
    comparison.conclude()
    return kept


def _finish(config: Config, provenance: Provenance, folder: Path) -> None:
    write_graphs(folder, _sample_images(config))
    write_record(folder / PROVENANCE, provenance)  # last, as its `kept` marks a finished run
    shutil.rmtree(folder / RUN_CACHE, ignore_errors=True)
    log.info("%s holds the weights of %s", folder, described(provenance["kept"]))


def _sample_images(config: Config) -> Iterator[Any]:
    """Yield training cases as inference will see them, in an order that mixes the data sets."""
    items = items_of(config["train::dataset"])
    for index in np.random.default_rng(0).permutation(len(items)).tolist():
        yield config["validate::dataset::transform"](items[index])["image"]


def _own_recipe(config: Config, folder: Path) -> Config:
    """Go on with a run of 0.1.0 by its own recipe, since the bundles' defaults have changed."""
    given = sorted(config.given)
    circumstances = {id_: config.raw[id_] for id_ in given if id_ in run_folder.CIRCUMSTANCES}
    if (folder / CHECKPOINT).exists():  # the weights that it started from may have been replaced
        circumstances["init_from"] = None
    own = Config.read(folder, "train", {}).changed(circumstances | {"output_dir": str(folder)})
    changed = [id_ for id_ in given if look_up(config.raw, id_) != look_up(own.raw, id_)]
    if changed := changed + ["the bundle"] * (own.bundle != config.bundle):
        held = _OTHER_RUN.format(", ".join(changed))
        raise InputError(f"{folder} holds {held}. Choose another folder.")
    return own


def _sides(config: Config) -> dict[str, list[Case]]:
    """Return the cases that the two datasets really hold, and the cohort's other test cases."""
    training, validation = (_cases(config, section) for section in ("train", "validate"))
    if not training and not config["dataset_dir"]:
        refuse([NO_DATA])
    if not training:
        raise InputError(
            f"All the cases in {config['dataset_dir']} are held out by their split. Add more, or "
            "give their sides in a manifest."
        )
    log.info("Training on %d cases and validating on %d.", len(training), len(validation))
    if not validation:
        log.warning("With no validation cases, the last epoch's weights are kept, unscored.")
    trained = patient_keys(case.patient for case in training)
    if both := [case.id for case in validation if patient_key(case.patient) in trained]:
        log.warning("The patients of %s are trained on too, which flatters validation.", some(both))
    if "ET" in config["regions"]:
        warn_without_enhancement(training)
        require_fair_key_metric(config, validation)
    used = trained | patient_keys(case.patient for case in validation)
    test = [c for c in config["cohort"].sides["test"] if patient_key(c.patient) not in used]
    return {"training": training, "validation": validation, "test": test}


def _cases(config: Config, section: str) -> list[Case]:
    dataset = config[f"{section}::dataset"]
    is_undeclared = any("label_scheme" not in item for item in items_of(dataset))
    if is_undeclared and config["labels"] not in (None, LOADER_SCHEME):
        raise InputError(
            f"`labels` does not reach your own items in {section}::dataset::data. Give each of "
            "them a `label_scheme`."
        )
    return cases_of(dataset, config["sequences"])
