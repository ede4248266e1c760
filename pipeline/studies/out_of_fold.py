"""A cross-validation's masks: each case segmented by the one fold that did not train on it."""

from collections.abc import Sequence
from pathlib import Path

from glioseg.pipeline.cases.case import CaseList
from glioseg.pipeline.files import write_bytes
from glioseg.pipeline.measuring.masks import FoundMasks
from glioseg.pipeline.measuring.records import mask_name, record_path
from glioseg.pipeline.scoring.evaluate import Evaluation, score_folders
from glioseg.pipeline.studies.trials import MASKS, Trial

_NOTE = (
    "Each mask is from the last epoch of the one fold's model that never trained on its patient."
)


def score_out_of_fold(trials: Sequence[Trial], folder: Path) -> Evaluation:
    """Gather the first seed's masks in `masks/`, and score them as `glioseg evaluate` does."""
    trials = [trial for trial in trials if trial.seed == trials[0].seed]
    cases = [case for trial in trials for case in trial.held_out]
    (folder / MASKS).mkdir(exist_ok=True)
    earlier = FoundMasks(folder / MASKS, [case.id for case in cases])
    for trial in trials:
        for case in trial.held_out:
            if not (mask := earlier.get(case.id)) or mask.is_as_written:  # a correction stays
                _copy_mask(case.id, trial.folder / MASKS, folder / MASKS)
    truth = CaseList(sorted(cases, key=lambda case: case.id))
    return score_folders([folder / MASKS], truth, folder, provenance_notes=[_NOTE])


def _copy_mask(case: str, source: Path, target: Path) -> None:
    """Copy a mask with its record. After a kill, an old mask beside it would pass for edited."""
    (target / mask_name(case)).unlink(missing_ok=True)
    write_bytes(record_path(target, case), record_path(source, case).read_bytes())
    write_bytes(target / mask_name(case), (source / mask_name(case)).read_bytes())
