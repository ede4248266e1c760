"""Finding masks, with their scans where they have some."""

from os import PathLike

from glioseg.pipeline.cases.case import CaseList
from glioseg.pipeline.cases.find import find_cases


def find_masks(root: str | PathLike[str], labels: str | None = None) -> CaseList:
    """Find the cases of any data set, or of a folder that holds masks and nothing else."""
    return find_cases(root, labels, scans=False)
