"""What a run does differently when it starts from another model's weights."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.engines import validated_with
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.patients import patient_key, patient_keys
from glioseg.pipeline.compute import rank, wait_for_all
from glioseg.pipeline.files import absolute_path, read_json, write_record
from glioseg.pipeline.model_folders import WEIGHTS, read_provenance, unfinished_warning
from glioseg.pipeline.progress import log
from glioseg.pipeline.training.history import Row, described, numbers_in
from glioseg.pipeline.training.metrics import dice_of
from glioseg.pipeline.training.validation import in_order_of
from glioseg.pipeline.training.verdict import by_patient, in_words, paired_change

VERDICT = "fine_tuning.json"


def with_defaults(config: Config) -> Config:
    """Put the settings under `fine_tuning` in place of the recipe's, but for those given."""
    if not (start := config["init_from"]):
        return config
    if warning := unfinished_warning(start):
        log.warning("%s", warning)
    if absolute_path(config["bundle_root"]) == absolute_path(config["output_dir"]):
        return config  # a fine-tuned run that resumes from its own config has them already
    defaults = config.raw["fine_tuning"].items()
    return config.changed({name: value for name, value in defaults if name not in config.given})


class Comparison:
    """Scores the starting model when it is made, and the fine-tuned one in `conclude`.

    Args:
        cases: those of the config's validation dataset.
        folder: the run's, with its provenance.

    Attributes:
        start: the starting model's row for the history, as epoch 0.
    """

    def __init__(self, config: Config, cases: Sequence[Case], folder: Path) -> None:
        self.config, self.cases, self.folder = config, cases, folder
        metrics, self._before = self._score(Path(config["init_from"]))
        self.start: Row = {"epoch": 0, "seconds": 0} | metrics
        if metrics:
            log.info("Before fine-tuning: %s", described(self.start))

    def conclude(self) -> None:
        """Write the paired comparison of the kept weights with the starting ones."""
        wait_for_all()
        _, after = self._score(self.folder)
        record = paired_change(self._before, after, self.config["keep"] == "best")
        if rank() == 0:
            write_record(self.folder / VERDICT, record)

    def _score(self, root: Path) -> tuple[Row, dict[str, float]]:
        """Return a model's metrics, and its Dice on each patient that neither model trained on."""
        if not self.cases:
            return {}, {}
        state = validated_with(self.config, root / WEIGHTS)
        counts = [score.counts for score in in_order_of(self.cases, state.case_scores)]
        dice = by_patient([case.patient for case in self.cases], dice_of(torch.stack(counts)))
        seen = patient_keys(read_provenance(self.folder)["trained_on"])
        new = {name: value for name, value in dice.items() if patient_key(name) not in seen}
        return numbers_in(state.metrics, "validation/"), new


def report(folder: Path) -> None:
    """Log whether fine-tuning helped, if this run is a fine-tuned one."""
    if (folder / VERDICT).is_file():
        change: Mapping[str, Any] = read_json(folder / VERDICT)
        level = logging.WARNING if change["verdict"] == "harmed" else logging.INFO
        log.log(level, "%s", in_words(change))
