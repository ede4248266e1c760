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
    """Return the scans with all but the brain at zero, and sentences on what was left out.

    If one scan has its skull on, all are taken for heads, so that no single verdict can leak one.
    """
    heads = {name: without_noise(scan) for name, scan in scans.items()}
    if not any(map(has_skull, scans.values())):
        return heads, []
    brains: dict[str, Volume] = {}
    notes = []
    while heads:
        # Scans on different grids may not be aligned, and one's brain could lie on another's face.
        grid = next(iter(heads.values())).grid
        group = {n: heads.pop(n) for n in list(heads) if grid.same_voxels(heads[n].grid)}
        try:
            brain = brain_of(group).on(grid, order=0)
        except InputError as error:
            names = ", ".join(TITLES[name] for name in group)
            notes.append(f"Left out, since a face may be in view: {names}. The cause: {error}")
        else:
            brains |= {n: Volume(head.on(grid) * brain, grid.affine) for n, head in group.items()}
    if brains:
        notes.append("So that no face is shown, all but the brain is left out of the scans.")
    return brains, notes
