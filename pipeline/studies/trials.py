"""One run of a study: training it, and counting its hits and misses on each validation case."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.folders import WEIGHTS, read_provenance
from glioseg.pipeline.bundle.jobs import run_job
from glioseg.pipeline.bundle.weights import load_tensors
from glioseg.pipeline.files import read_json, write_record
from glioseg.pipeline.studies.plans import Variant
from glioseg.pipeline.training.checkpoints import FINAL_WEIGHTS

_VALIDATION = "validation.json"


@dataclass(frozen=True)
class Trial:
    variant: Variant
    seed: int
    folder: Path

    def complete(self, config: Config) -> None:
        """Do whatever is left of it."""
        circumstances = {key: config[key] for key in ("device", "precision")}
        run_job(config)
        if not (self.folder / _VALIDATION).exists():
            self._validate(
                Config.read(self.folder, "evaluate", circumstances | {"side": "validation"})
            )

    def _validate(self, config: Config) -> None:
        validator, provenance = config["validate::evaluator"], read_provenance(self.folder)
        record: dict[str, Any] = {
            "cases": [case.id for case in config["cases"]],
            "patients": [case.patient.casefold() for case in config["cases"]],
        }
        kinds = {"last": (FINAL_WEIGHTS, provenance["epochs"])}
        if config["keep"] == "best":
            kinds["best"] = WEIGHTS, provenance["kept"]["epoch"]
        for kind, (weights, epoch) in kinds.items():
            validator.network.load_state_dict(load_tensors(self.folder / weights))
            validator.run()
            record[kind] = {
                "epoch": epoch,
                "loss": validator.state.metrics["loss"],
                "counts": validator.case_counts.tolist(),
                "dice": validator.case_dice.tolist(),
            }
        write_record(self.folder / _VALIDATION, record)

    @cached_property
    def validation(self) -> dict[str, Any]:
        """Return the cases and patients, and under `last` and `best` their counts and Dice."""
        return read_json(self.folder / _VALIDATION)

    @cached_property
    def history(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "history.csv")

    @cached_property
    def recipe(self) -> dict[str, Any]:
        return read_json(self.folder / "configs/train.json")
