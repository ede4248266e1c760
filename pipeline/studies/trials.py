"""One run of a study: training it, and counting its hits and misses on each validation case."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.engines import validated_with
from glioseg.pipeline.bundle.inference_job import segment
from glioseg.pipeline.bundle.jobs import run_job
from glioseg.pipeline.cases.case import Case, CaseList
from glioseg.pipeline.cases.entries import case_from_entry
from glioseg.pipeline.cases.patients import patient_key
from glioseg.pipeline.files import read_json, write_record
from glioseg.pipeline.model_folders import FINAL_WEIGHTS, SPLIT, WEIGHTS, read_provenance
from glioseg.pipeline.studies.plans import Variant
from glioseg.pipeline.training.cohort import cases_of
from glioseg.pipeline.training.validation import in_order_of
from glioseg.transforms.core.errors import InputError

MASKS = "masks"
_VALIDATION = "validation.json"


def circumstances(config: Config) -> dict[str, Any]:
    """Return the settings that a run's own configs don't keep, but that its cases need."""
    names = (name for name in ("precision", "skull", "align", "overrule") if name in config)
    return {name: config[name] for name in names} | {"device": str(config["torch_device"])}


@dataclass(frozen=True)
class Trial:
    """A variant, trained with one seed in its own run folder."""

    variant: Variant
    seed: int
    folder: Path

    def complete(self, config: Config, with_masks: bool = False) -> None:
        """Do whatever is left of it; `with_masks`, that includes its validation cases' masks."""
        run_job(config)
        settings = circumstances(config)
        if not (self.folder / _VALIDATION).exists():
            every_slice = {"val_slice_step": 1} if "val_slice_step" in config else {}
            own = settings | every_slice | {"output_dir": self.folder, "use_unedited": True}
            self._validate(Config.read(self.folder, "train", own))
        if with_masks:
            settings |= {"cases": CaseList(self.held_out), "output_dir": self.folder / MASKS}
            segment(Config.read(self.folder, "inference", settings | {"report": False}))

    def _validate(self, config: Config) -> None:
        cases = cases_of(config["validate::dataset"], config["sequences"])
        if not cases:
            raise InputError("it has no validation cases. Give more patients.")
        record: dict[str, Any] = {
            "cases": [case.id for case in cases],
            "patients": [patient_key(case.patient) for case in cases],
        }
        provenance = read_provenance(self.folder)
        kinds = {"last": (FINAL_WEIGHTS, provenance["epochs"])}
        if config["keep"] == "best":
            kinds["best"] = WEIGHTS, provenance["kept"]["epoch"]
        for kind, (weights, epoch) in kinds.items():
            state = validated_with(config, self.folder / weights)
            counts = [score.counts.tolist() for score in in_order_of(cases, state.case_scores)]
            record[kind] = {"epoch": epoch, "loss": state.metrics["loss"], "counts": counts}
        write_record(self.folder / _VALIDATION, record)

    @cached_property
    def held_out(self) -> list[Case]:
        """Return its validation cases."""
        entries = read_json(self.folder / SPLIT)["validation"]
        return [case_from_entry(entry, self.folder) for entry in entries]

    @cached_property
    def validation(self) -> dict[str, Any]:
        """Return the cases and patients, and under `last` and `best` their confusion counts."""
        return read_json(self.folder / _VALIDATION)

    @cached_property
    def history(self) -> pd.DataFrame:
        """Return its figures by epoch."""
        return pd.read_csv(self.folder / "history.csv")

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """Return the train.json that it stored."""
        return read_json(self.folder / "configs/train.json")
