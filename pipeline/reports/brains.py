"""Reading users' own scans for a viewer, which may hold a brain but never a face."""

from collections.abc import Mapping

from glioseg.pipeline.cases.case import Case
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.scans import read_scans
from glioseg.transforms.core.sequences import REFERENCE_ORDER, TITLES
from glioseg.transforms.scanner import brain_of, has_skull
from glioseg.transforms.scanner.background import without_noise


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
    heads = {name: scan for name, scan in scans.items() if has_skull(scan)}
    notes = []
    while heads:
        # Scans on different grids may not be aligned, and one's brain could lie on another's face.
        grid = next(iter(heads.values())).grid
        group = {
            name: heads.pop(name) for name in list(heads) if grid.same_voxels(heads[name].grid)
        }
        names = ", ".join(TITLES[name] for name in group)
        try:
            brain = brain_of(group).on(grid, order=0)
        except InputError as error:
            scans = {name: scan for name, scan in scans.items() if name not in group}
            notes.append(f"Left out, since a face may be in view: {names}. The cause: {error}")
        else:
            scans |= {
                name: Volume(head.on(grid) * brain, grid.affine) for name, head in group.items()
            }
            notes.append(f"So that no face is shown, all but the brain is left out of {names}.")
    return scans, notes
