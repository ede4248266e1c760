"""The evaluation job: a trained model's figures on the patients that it was not trained on."""

from pathlib import Path

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.folders import read_provenance, require_outside_bundles
from glioseg.pipeline.bundle.jobs import run_job
from glioseg.pipeline.cases.case import Case, CaseList
from glioseg.pipeline.compute import rank
from glioseg.pipeline.files import write_record
from glioseg.pipeline.progress import log
from glioseg.pipeline.scoring.evaluate import Evaluation, score_folders
from glioseg.pipeline.training.cohort import Cohort
from glioseg.transforms.core.errors import InputError

# The settings of training that also decide what inference does.
_SHARED = ("device", "precision", "planes", "slice_step", "scout_step", "skull", "align")


def cases_to_evaluate(cohort: Cohort, side: str, bundle_root: str) -> list[Case]:
    """Return one side of the split, `all`, or as `held_out` every case not trained on."""
    everyone = sorted((c for cases in cohort.sides.values() for c in cases), key=lambda c: c.id)
    seen = {patient.casefold() for patient in read_provenance(bundle_root)["trained_on"]}
    held_out = [case for case in everyone if case.patient.casefold() not in seen]
    if cases := (cohort.sides | {"all": everyone, "held_out": held_out})[side]:
        return cases
    raise InputError(f"No case is on the side {side!r}. Check --dataset_dir, or set --side all.")


def evaluate_model(config: Config) -> Evaluation | None:
    """Write masks/ and their scores, and in metrics.json the figures that training reports."""
    folder, cases = Path(config["output_dir"]).absolute(), CaseList(config["cases"])
    require_outside_bundles(folder)
    settings = {key: config[key] for key in _SHARED if key in config.raw}
    settings |= {"output_dir": folder / "masks", "cases": cases, "report": False}
    validator = config["validate::evaluator"]
    run_job(Config.read(Path(config["bundle_root"]), "inference", settings))
    validator.run()
    if rank():
        return None
    evaluation = score_folders([folder / "masks"], cases, folder, report=config["report"])
    write_record(folder / "metrics.json", validator.state.metrics)
    figures = (f"{name} {value:.4f}" for name, value in validator.state.metrics.items())
    log.info("On the network's own grid: %s", ", ".join(figures))
    return evaluation
