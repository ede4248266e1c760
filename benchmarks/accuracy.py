"""The whole-volume model's figures on the patients that it was not trained on.

python -m benchmarks.accuracy DATA [DATA ...] [--only scores healthy ...]

Labelled cases are scored by data set. Cases with no mask are taken to have no tumour.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import nibabel as nib
import numpy as np
import pandas as pd

import glioseg
from benchmarks.scanner_like import motion_error_mm, random_motion, scanner_like
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.patients import patient_key, patient_keys
from glioseg.pipeline.model_folders import read_provenance
from glioseg.pipeline.process import keep_freed_memory
from glioseg.pipeline.scoring.scores import score_masks
from glioseg.transforms.core.doubt import doubtful_regions
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import REGION_DEPTHS
from glioseg.transforms.core.mask_files import read_mask
from glioseg.transforms.core.sequences import SEQUENCES, TITLES

Images = dict[str, nib.Nifti1Image]


@dataclass
class Patient:
    """A case, segmented once from its files; the other studies start from its prepared scans."""

    case: Case
    segment: Callable[..., glioseg.Segmentation]

    @cached_property
    def result(self) -> glioseg.Segmentation:
        return self.segment(**dict(zip(self.case.sequences, self.case.images, strict=True)))

    @cached_property
    def truth(self) -> Volume:
        return read_mask(self.case.label, self.case.scheme)

    @property
    def images(self) -> Images:
        return {
            k: nib.Nifti1Image(v.voxels, v.affine) for k, v in self.result.scans.volumes.items()
        }

    def again(self, images: Images, **settings: object) -> glioseg.Segmentation:
        return self.segment(**images, skull="stripped", align="never", **settings)

    def scored(self, result: glioseg.Segmentation) -> dict[str, object]:
        mask = result.depths.on(self.truth.grid, order=0)
        scores = score_masks(mask, self.truth, self.case.scheme.regions)
        row = {"set": self.case.dataset, "case": self.case.id}
        for figure in ("dice", "lesion_dice", "hd95_mm"):
            row |= {f"{figure} {region}": own[figure] for region, own in scores.items()}
            row[figure] = np.mean([own[figure] for own in scores.values()])
        doubtful = set(doubtful_regions(result.region_doubt))
        row |= {f"doubt {region}": result.region_doubt[region] for region in scores}
        return row | {"flagged": bool(doubtful & set(scores))}


def _table(table: pd.DataFrame) -> str:
    return table.round(3).to_string()


def _flag_record(title: str, table: pd.DataFrame) -> str:
    poor, good = (table["flagged"][rows] for rows in (table["dice"] < 0.7, table["dice"] > 0.85))
    return (
        f"With {title}, the flag catches {poor.sum()} of {len(poor)} masks under 0.7 Dice, "
        f"and {good.sum()} of {len(good)} over 0.85."
    )


def scores(patients: list[Patient]) -> Iterator[str]:
    """Dice at default settings, from the files as they are."""
    table = pd.DataFrame(patient.scored(patient.result) for patient in patients)
    yield _table(table.filter(regex="^(case|dice|doubt|flagged)"))
    yield _table(table.groupby("set").mean(numeric_only=True).T)
    yield _flag_record("the sequences that they have", table)


def dense(patients: list[Patient]) -> Iterator[str]:
    """What the windows around the candidates lose against whole slices."""
    sparse, whole = (
        pd.DataFrame(p.scored(p.again(p.images, dense=dense)) for p in patients).filter(like="dice")
        for dense in (False, True)
    )
    yield _table((sparse - whole).agg(["mean", "min", "max"]).T)


def subsets(patients: list[Patient]) -> Iterator[str]:
    """Dice for each subset of the sequences, on the patients who have all four."""
    table = pd.DataFrame(
        patient.scored(patient.again({name: patient.images[name] for name in names}))
        | {"sequences": ", ".join(TITLES[name] for name in names)}
        for names in (names for size in (4, 3, 2, 1) for names in combinations(SEQUENCES, size))
        for patient in patients
        if len(patient.images) == len(SEQUENCES)
    )
    columns = [*(f"dice {region}" for region in REGION_DEPTHS), "dice"]
    for name, own in table.groupby("set"):
        yield f"{name}\n{_table(own.groupby('sequences', sort=False)[columns].mean())}"
    yield _flag_record("every subset", table)


def mirrored_healthy_half(patient: Patient) -> Images | None:
    """Return a brain of two copies of a hemisphere that has no tumour, if there is one."""
    scans = patient.result.scans
    grid = scans.reference.grid.canonical()
    tumour, midline = (
        patient.truth.on(grid, order=0),
        np.nonzero(scans.reference.on(grid))[0].mean(),
    )
    for half, step in ((np.s_[: round(midline)], 1), (np.s_[round(midline) :], -1)):
        if not tumour[half].any():
            halves = {name: scan.on(grid)[half][::step] for name, scan in scans.volumes.items()}
            return {
                name: nib.Nifti1Image(np.concatenate([voxels, voxels[::-1]]), grid.affine)
                for name, voxels in halves.items()
            }
    return None


def healthy(patients: list[Patient]) -> Iterator[str]:
    """Tumour found where there is none, from all the sequences and from FLAIR alone."""
    for patient in patients:
        if images := mirrored_healthy_half(patient) if patient.case.label else patient.images:
            every, flair = (patient.again(each) for each in (images, {"flair": images["flair"]}))
            yield (
                f"{patient.case.id}{', mirrored' * bool(patient.case.label)}: "
                f"{every.volumes_ml['WT']} mL, doubtful {doubtful_regions(every.region_doubt)}; "
                f"from FLAIR, {flair.volumes_ml['WT']} mL"
            )


def scanner(patients: list[Patient]) -> Iterator[str]:
    """Thick slices and head motion, simulated in the patients whose slices are thin."""
    rng, rows = np.random.default_rng(0), []
    for patient in (each for each in patients if each.truth.grid.spacing_mm.max() < 1.5):
        images, grid = patient.images, patient.truth.grid
        motions = {name: random_motion(rng, image) for name, image in images.items()}
        moved = {name: scanner_like(image, motions[name]) for name, image in images.items()}
        result = patient.segment(**moved)
        # The mask lies on the FLAIR as it was scanned; the truth lies where the head was before.
        back = Volume(result.depths.voxels, np.linalg.solve(motions["flair"], result.depths.affine))
        dice = score_masks(back.on(grid, order=0), patient.truth, ["WT"])["WT"]["dice"]
        rows.append(
            {
                "WT Dice, as given": patient.scored(patient.result)["dice WT"],
                "WT Dice, scanner-like": dice,
                "WT volume, ratio": result.volumes_ml["WT"] / patient.result.volumes_ml["WT"],
                **{f"{n} error, mm": motion_error_mm(moved, motions, n) for n in SEQUENCES[:3]},
            }
        )
    yield _table(pd.DataFrame(rows).agg(["mean", "min", "max"]).T)


def main() -> None:
    studies = {each.__name__: each for each in (scores, dense, healthy, subsets, scanner)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model")
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    args = parser.parse_args()
    keep_freed_memory()
    seen = patient_keys(read_provenance(glioseg.find_bundle(args.model))["trained_on"])
    segment = partial(glioseg.segment, model=args.model)
    cases = [c for c in glioseg.find_cases(args.data).cases if patient_key(c.patient) not in seen]
    patients = [Patient(case, segment) for case in cases]
    for name in args.only:
        print(f"\n{name}: {studies[name].__doc__}")
        for line in studies[name]([p for p in patients if p.case.label or name == "healthy"]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
