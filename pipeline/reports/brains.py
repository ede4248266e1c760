"""Reading users' own scans for a viewer, which may hold a brain but never a face."""

from collections.abc import Mapping

from glioseg.pipeline.cases.case import Case
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.scans import read_scans
from glioseg.transforms.core.sequences import REFERENCE_ORDER, TITLES
from glioseg.transforms.scanner.background import without_noise
from glioseg.transforms.scanner.skull import skull_verdict


def brain_scans(case: Case) -> tuple[dict[str, Volume], list[str]]:
    """Return a case's brain in each sequence, and sentences on whatever can't be shown.

    A scan that can't be read fails nothing, since scores and volumes need no scan.
    """
    scans, notes = {}, []
    for name in (name for name in REFERENCE_ORDER if name in case.sequences):
        try:
            scans[name] = read_scans(case.images, case.sequences, [name]).reference
        except InputError as error:
            notes.append(f"{TITLES[name]} is not shown: {error}")
    brains, withheld = without_faces(scans)
    return brains, [*notes, *withheld]


def without_faces(scans: Mapping[str, Volume]) -> tuple[dict[str, Volume], list[str]]:
    """Return the scans with all but the brain at zero, and a sentence on any that are left out."""
    scans = {name: without_noise(scan) for name, scan in scans.items()}
    heads = [name for name, scan in scans.items() if skull_verdict(scan) != "stripped"]
    notes = [f"{TITLES[name]} is not shown, because it may show a face." for name in heads]
    return {name: scan for name, scan in scans.items() if name not in heads}, notes
