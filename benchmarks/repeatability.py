"""How much the tables change when a tumour does not, and how long measuring takes.

python -m benchmarks.repeatability DATA [DATA ...] [--model RUN] [--patients N]

Each labelled patient that the model was not trained on gets a second visit, made from the first.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pandas as pd

import glioseg
from benchmarks.scanner_like import random_motion, scanner_like
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.patients import patient_key, patient_keys
from glioseg.pipeline.model_folders import read_provenance
from glioseg.transforms.core.geometry import Volume

_CHANGES = {"WT": "wt", "TC": "tc", "ET": "et", "Products": "et_products"}


def _moved(image: nib.Nifti1Image, motion: np.ndarray) -> nib.Nifti1Image:
    scan = Volume(np.asanyarray(image.dataobj), image.affine)
    # The grid grows, so that no part of the brain is moved out of it.
    grid = scan.grid.cropped(tuple(slice(-12, count + 12) for count in image.shape))
    return nib.Nifti1Image(
        Volume(scan.voxels, motion @ scan.affine).interpolated(grid), grid.affine
    )


_VISITS: dict[str, Callable[[nib.Nifti1Image, np.ndarray], nib.Nifti1Image]] = {
    "Moved": _moved,
    "Moved, in 5 mm slices": scanner_like,
}


def _changes(case: Case, seed: int, model: str | None) -> Iterator[dict[str, object]]:
    """Segment and compare one patient's pairs of visits, as a user would."""
    motion = random_motion(np.random.default_rng(seed), nib.load(case.images[0]))
    with TemporaryDirectory() as temporary:
        scans = Path(temporary, "scans")
        scans.mkdir()
        for number, second_visit in enumerate(_VISITS.values()):
            for name, path in zip(case.sequences, case.images, strict=True):
                (scans / f"p{number}_visit1_{name}.nii.gz").symlink_to(path)
                nib.save(
                    second_visit(nib.load(path), motion), scans / f"p{number}_visit2_{name}.nii"
                )
        tables = glioseg.segment_cases(scans, Path(temporary, "masks"), model=model, report=False)
    for title, row in zip(_VISITS, tables.rows["changes"], strict=True):
        yield row | {"second visit": title, "patient": case.id}


def repeatability(cases: list[Case], model: str | None) -> Iterator[str]:
    """Yield each pair's changes, then the table of docs/measuring.md."""
    rows = (row for seed, case in enumerate(cases) for row in _changes(case, seed, model))
    table = pd.DataFrame(rows)
    columns = [f"{name}_change_percent" for name in _CHANGES.values()]
    lesions = ["new_lesions", "new_lesions_ml", "gone_lesions"]
    yield table[["patient", "second visit", *columns, *lesions]].to_string(index=False)
    yield f"\n| Second visit | {' | '.join(_CHANGES)} | WT, signed | New lesions | Gone lesions |"
    yield "| --- " * (len(_CHANGES) + 4) + "|"
    for title, pairs in table.groupby("second visit"):
        sizes = (pairs[column].astype(float).abs() for column in columns)
        cells = [f"{size.mean():.1f}% ({size.max():.0f}%)" for size in sizes]
        cells.append(f"{pairs['wt_change_percent'].mean():+.1f}%")
        cells += [f"{pairs[column].sum():.0f}" for column in ("new_lesions", "gone_lesions")]
        yield f"| {title} | {' | '.join(cells)} |"
    yield f"\n{len(cases)} patients; {table['new_lesions'].isna().sum()} pairs failed to align."


def speed(data: Path) -> Iterator[str]:
    """Yield the seconds that a case's mask takes to measure, and to score against itself."""
    count = len(glioseg.find_cases(data).cases)
    jobs = {
        "measure, masks alone": lambda out: glioseg.measure(masks, None, out),
        "measure, with scans": lambda out: glioseg.measure(masks, data, out),
        "evaluate --no-report": lambda out: glioseg.evaluate(masks, data, out, report=False),
        "evaluate": lambda out: glioseg.evaluate(masks, data, out),
    }
    with TemporaryDirectory() as temporary:
        masks = Path(temporary, "masks")
        masks.mkdir()
        for case in glioseg.find_cases(data).cases:
            (masks / f"{case.id}.nii.gz").symlink_to(str(case.label))
        for number, (title, job) in enumerate(jobs.items()):
            job(Path(temporary, f"warm{number}"))
            wall, cpu = time.perf_counter(), time.process_time()
            job(Path(temporary, str(number)))
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            yield f"| {title} | {wall / count:.3f} s | {cpu / count:.3f} s of CPU |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.repeatability", description=__doc__)
    parser.add_argument("data", nargs="+", type=Path, help="labelled cases of 1 mm voxels")
    parser.add_argument("--model", help="by default, the shipped one")
    parser.add_argument("--patients", type=int, help="take only the first few")
    parser.add_argument("--speed", action="store_true", help="time the first DATA instead")
    args = parser.parse_args()
    if args.speed:
        print(*speed(args.data[0]), sep="\n")
        return
    trained = patient_keys(read_provenance(glioseg.find_bundle(args.model))["trained_on"])
    cases = [case for data in args.data for case in glioseg.find_cases(data).cases]
    cases = [case for case in cases if case.label and patient_key(case.patient) not in trained]
    print(*repeatability(cases[: args.patients], args.model), sep="\n")


if __name__ == "__main__":
    main()
