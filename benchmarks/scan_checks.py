"""The record of the voxel checks, both ways, and what they cost.

python -m benchmarks.scan_checks DATA... [--only sound|faults|names|time] [--side validation]
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.find import find_cases
from glioseg.pipeline.cases.splits import split_cases
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.core.nifti import read_volume
from glioseg.transforms.core.scans import Scans, read_scans
from glioseg.transforms.core.sequences import SEQUENCES
from glioseg.transforms.scanner import PrepareScans, mask_warnings
from glioseg.transforms.scanner.classifier import look_at
from glioseg.transforms.scanner.identify import name_scans
from glioseg.transforms.scanner.outline import outline_of


def sound(cases: Sequence[Case]) -> None:
    """Print what is said of cases as they are, with the true tumour in place of a mask."""
    flagged = 0
    for case in cases:
        notes, findings = _outcome(_scans(case), _tumour(case))
        flagged += bool(findings)
        if findings or any("Aligned" in note for note in notes):
            print(case.id, "FLAGGED" if findings else "", *findings, *notes)
    print(f"{flagged} of {len(cases)} cases were refused or warned of")


def faults(cases: Sequence[Case]) -> None:
    """Print how often each fault, put into a stripped case of four sequences, is named."""
    found: dict[str, list[bool]] = defaultdict(list)
    for case, before in zip(cases, np.roll(np.array(cases, object), 1), strict=True):
        scans, tumour = _scans(case), _tumour(case)
        if len(scans.volumes) < len(SEQUENCES) or tumour is None:
            continue
        for fault, volumes, expected in _faulty(scans.volumes, tumour, _scans(before).volumes):
            headers = {name: replace(scans.header, grid=v.grid) for name, v in volumes.items()}
            faulty = Scans(volumes, next(iter(headers.values())), headers=headers)
            said = " ".join(text for texts in _outcome(faulty, tumour) for text in texts)
            found[fault].append(any(words in said for words in expected.split("|")))
            if not found[fault][-1]:
                print(f"{case.id}, {fault}: {said or 'nothing was said'}")
    for fault, hits in found.items():
        print(f"{fault}: {sum(hits)} of {len(hits)}")


def names(cases: Sequence[Case]) -> None:
    """Print what each scan is taken for, and how unnamed cases are sorted out."""
    tally: Counter[str] = Counter()
    for case in cases:
        volumes = _scans(case).volumes
        for name, scan in volumes.items():
            look = look_at(outline_of(scan))
            tally[f"{name} seen as {look.subject} {look.kind}, skull {look.skull > 0.5}"] += 1
        try:
            right = name_scans(volumes)[0] == {name: name for name in volumes}
            tally[f"unnamed cases named {'rightly' if right else 'wrongly or in part'}"] += 1
        except InputError:
            tally["unnamed cases refused"] += 1
    print(*(f"{key}: {count}" for key, count in sorted(tally.items())), sep="\n")


def check_time(cases: Sequence[Case]) -> None:
    """Print the CPU time of preparing a case, which for a stripped one is that of the checks."""
    seconds = []
    for case in cases:
        scans, start = _scans(case), time.process_time()
        PrepareScans()(scans)
        seconds.append(time.process_time() - start)
    print(f"CPU seconds a case: median {np.median(seconds):.3f}, mean {np.mean(seconds):.3f}")


def _faulty(
    scans: dict[str, Volume], tumour: Volume, stranger: dict[str, Volume]
) -> Iterator[tuple[str, dict[str, Volume], str]]:
    """Yield each fault's name, its scans, and words of which the right finding has one."""
    affine, voxels = scans["flair"].affine, {name: scan.voxels for name, scan in scans.items()}

    def changed(scale: float = 1, **arrays: np.ndarray) -> dict[str, Volume]:
        scaled = affine @ np.diag([scale, scale, scale, 1])
        return {name: Volume(array, scaled) for name, array in (voxels | arrays).items()}

    def cut(box: tuple[slice, ...]) -> dict[str, np.ndarray]:
        return {name: array[box] for name, array in voxels.items()}

    centre = np.argwhere(tumour.voxels).mean(axis=0).astype(int)
    yield "FLAIR cut at the tumour", changed(flair=voxels["flair"][..., : centre[2]]), "is short"
    yield "all cut at the tumour", changed(**cut(np.s_[:, :, : centre[2]])), "edge of the scans"
    for scale in (0.1, 0.5, 1.5):
        yield f"voxel size times {scale}", changed(scale), "implausible size"
    yield "2 mm slices called 1 mm", changed(**cut(np.s_[:, :, ::2])), "implausible size"
    crop = tuple(slice(max(middle - 32, 0), middle + 32) for middle in centre)
    yield "crop of 64 mm", changed(**cut(crop)), "a crop"
    shifted = np.roll(voxels["t1ce"], 4, axis=1)
    inside = (voxels["t1"] > 0) & (shifted > 0)
    masked = {name: array * inside for name, array in (voxels | {"t1ce": shifted}).items()}
    yield "T1ce shifted by 4 mm in one mask", changed(**masked), "Aligned T1ce|T1ce has the outline"
    brain = voxels["flair"][bounding_box(voxels["flair"], margin=12)].astype(np.float32)
    yield "ringing", {"flair": Volume(ndimage.shift(brain, 0.4), affine)}, "Cleared"
    yield "FLAIR and T2 swapped", changed(flair=voxels["t2"], t2=voxels["flair"]), "looks like"
    yield "T1 and T1ce swapped", changed(t1=voxels["t1ce"], t1ce=voxels["t1"]), "looks"
    yield "T1 twice", changed(t1ce=voxels["t1"] * 2.0), "looks like"
    yield "a mask as T1ce", changed(t1ce=voxels["t1"] > 0), "looks like a mask"
    yield "T2 alone as FLAIR", {"flair": scans["t2"]}, "looks like"
    yield "T1 alone as T1ce", {"t1ce": scans["t1"]}, "looks like"
    if "t1ce" in stranger:
        yield "another patient's T1ce", scans | {"t1ce": stranger["t1ce"]}, "left out|the outline"


def _outcome(scans: Scans, tumour: Volume | None) -> tuple[list[str], list[str]]:
    """Return the notes, and the warnings or the refusal."""
    try:
        scans = PrepareScans()(scans)
    except InputError as error:
        return [], [f"Refused: {error}"]
    grid = scans.header.grid
    edge = mask_warnings(scans, Volume(tumour.on(grid, order=0), grid.affine)) if tumour else []
    return scans.notes, [*scans.warnings, *edge]


def _scans(case: Case) -> Scans:
    return read_scans(case.images, case.sequences, SEQUENCES)


def _tumour(case: Case) -> Volume | None:
    if case.label is None:
        return None
    mask, _ = read_volume(case.label)
    return Volume(mask.voxels[0] != 0, mask.affine)


if __name__ == "__main__":
    records = {"sound": sound, "faults": faults, "names": names, "time": check_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="folders of real cases")
    parser.add_argument("--only", choices=records, action="append", help="one record")
    parser.add_argument("--side", choices=("training", "validation"), help="of the split")
    args = parser.parse_args()
    chosen = [case for folder in args.data for case in find_cases(folder).cases]
    for record in args.only or records:
        records[record](split_cases(chosen, "whole_volume")[args.side] if args.side else chosen)
