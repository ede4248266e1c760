"""Scoring one case, in every set of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.scoring.lesions import lesion_marks
from glioseg.pipeline.scoring.outputs import Scored, draw_case
from glioseg.pipeline.scoring.pairing import MisplacedTruthError, empty_like, paired
from glioseg.pipeline.scoring.predictions import Predictions
from glioseg.pipeline.scoring.rules import LesionRules
from glioseg.pipeline.scoring.scores import MISS, score_masks
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import SchemeError
from glioseg.transforms.core.mask_files import read_mask


@dataclass(frozen=True)
class CaseScorer:
    """Scores a case and, given the report's folder, writes its viewer there."""

    sets: Sequence[Predictions]
    rules: LesionRules
    match_voxels: bool = False
    report_folder: Path | None = None

    def __call__(self, case: Case) -> tuple[list[Scored], bytes | None]:
        """Return each set's result and the case's picture. A bad truth is an InputError."""
        stored = read_mask(str(case.label), case.require_scheme())
        scored, truths = zip(*(self._score(each, case, stored) for each in self.sets), strict=True)
        if not self.report_folder:
            return list(scored), None
        regions = list(max((each.scores for each in scored), key=len))
        return list(scored), draw_case(self.report_folder, case, truths[0], scored, regions)

    def _score(self, predictions: Predictions, case: Case, truth: Volume) -> tuple[Scored, Volume]:
        try:
            pred, file = predictions.read(case)
            if predictions.covers_slice and truth.grid.holds(pred.grid):
                truth = truth.cropped(truth.grid.box_around(pred.grid))
            (pred, truth), finding = paired(case, pred, file, truth, self.match_voxels), None
        except SchemeError, MisplacedTruthError:
            raise
        except InputError as error:
            pred, finding = empty_like(truth), str(error)
        own = predictions.scheme(case)[0].regions
        regions = [region for region in case.require_scheme().regions if region in own]
        scores = score_masks(pred.voxels, truth, regions, self.rules)
        if finding:
            scores = {region: row | MISS for region, row in scores.items()}
        marks = lesion_marks(pred, truth, regions, self.rules) if self.report_folder else []
        return Scored(predictions.name, pred, scores, marks, finding), truth
