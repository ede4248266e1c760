"""The evaluation job: a trained model's figures on the patients that it was not trained on."""

from typing import Any

from glioseg.pipeline.bundle.config import Config, differing
from glioseg.pipeline.bundle.inference_job import segment
from glioseg.pipeline.bundle.run_folder import inference_entries
from glioseg.pipeline.cases.case import CaseList
from glioseg.pipeline.compute import rank
from glioseg.pipeline.files import absolute_path, write_record
from glioseg.pipeline.progress import log
from glioseg.pipeline.scoring.evaluate import Evaluation, score_folders
from glioseg.pipeline.training.cohort import cases_of
from glioseg.pipeline.training.history import numbers_in
from glioseg.pipeline.weights import network_digest
from glioseg.transforms.core.errors import unwrapped

# Any of these can put other weights in the network than the bundle's own.
_DECIDE_THE_WEIGHTS = {"network", "initialize", "validate::evaluator", "validate::handlers"}


def evaluate(config: Config) -> Evaluation | None:
    """Write masks/ and their scores, and in metrics.json the figures that training reports.

    Both come from the network, preprocessing, inferer and cases that validate::evaluator has.
    Under torchrun, every process but the first returns None.
    """
    folder = absolute_path(config["output_dir"])
    cases = CaseList(cases_of(config["validate::dataset"], config["sequences"]))
    validator = config["validate::evaluator"]
    with unwrapped():
        validator.run()
    settings = {"bundle_root": config["bundle_root"], "device": str(config["torch_device"])}
    settings |= {"output_dir": str(folder / "masks"), "cases": cases, "report": False}
    if _DECIDE_THE_WEIGHTS & set(differing(config.raw, config.shipped)):
        settings |= _as_network(validator.network)
    segment(Config(inference_entries(config, config.raw) | settings))
    if rank():
        return None
    evaluation = score_folders([folder / "masks"], cases, folder, report=config["report"])
    metrics = numbers_in(validator.state.metrics)
    write_record(folder / "metrics.json", metrics)
    figures = (f"{name} {value:.4f}" for name, value in metrics.items())
    log.info("On the network's own grid: %s", ", ".join(figures))
    return evaluation


def _as_network(network: Any) -> dict[str, Any]:
    """Return entries that give this very network, and that differ whenever its weights do."""
    return {"evaluated": [network, network_digest(network)]} | dict.fromkeys(
        ("network_def", "network"), "$@evaluated[0]"
    )
