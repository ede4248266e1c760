"""The whole-volume model's figures on the labelled patients that it was not trained on.

python -m benchmarks.accuracy DATA [--only subsets healthy ...]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import stats

import glioseg
from benchmarks.scanner_like import motion_error_mm, random_motion, scanner_like
from glioseg.pipeline.bundle.folders import read_provenance
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.inference.model import DOUBTFUL
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import REGION_DEPTHS, read_mask
from glioseg.transforms.core.sequences import SEQUENCES, TITLES


def _images(case: Case) -> dict[str, nib.Nifti1Image]:
    return {name: nib.load(path) for name, path in zip(case.sequences, case.images, strict=True)}


def _depths(result: glioseg.Segmentation) -> Volume:
    return read_mask(result.mask, result.scheme)


def _dice(one: np.ndarray, other: np.ndarray) -> dict[str, float]:
    scores = {}
    for region, depth in REGION_DEPTHS.items():
        a, b = one >= depth, other >= depth
        total = np.count_nonzero(a) + np.count_nonzero(b)
        scores[region] = 2 * np.count_nonzero(a & b) / total if total else 1.0
    return scores


def _scored(result: glioseg.Segmentation, case: Case) -> dict[str, float]:
    return _dice(_depths(result).voxels, read_mask(case.label, case.scheme).voxels)


def subsets(cases: list[Case], segment: partial) -> Iterator[str]:
    """Dice for each subset of the sequences, and how well doubt ranks the cases."""
    rows = []
    for names in (names for size in (4, 3, 2, 1) for names in combinations(SEQUENCES, size)):
        for case in cases:
            result = segment(**{name: case.images[case.sequences.index(name)] for name in names})
            title = ", ".join(TITLES[name] for name in names)
            rows.append({"sequences": title, "doubt": result.doubt, **_scored(result, case)})
    table = pd.DataFrame(rows)
    table["mean"] = table[list(REGION_DEPTHS)].mean(axis=1)
    for title, row in table.groupby("sequences", sort=False).mean().iterrows():
        yield (
            f"| {title} | "
            + " | ".join(f"{row[key]:.3f}" for key in (*REGION_DEPTHS, "mean"))
            + " |"
        )
    for title, part in (("all four sequences", table[: len(cases)]), ("every subset", table)):
        rho = stats.spearmanr(part["doubt"], part["mean"])
        poor, flagged = part["mean"] < 0.7, part["doubt"] >= DOUBTFUL
        yield (
            f"Doubt, with {title}: Spearman {rho.statistic:.2f} (p = {rho.pvalue:.2g}); it flags "
            f"{(poor & flagged).sum()} of {poor.sum()} masks under 0.7 Dice, and "
            f"{(~poor & flagged).sum()} of the other {(~poor).sum()}."
        )


def mirrored_healthy_half(case: Case) -> dict[str, nib.Nifti1Image] | None:
    """Return a brain of two copies of a hemisphere that has no tumour, if there is one."""
    tumour = np.asanyarray(nib.as_closest_canonical(nib.load(case.label)).dataobj) > 0
    images = {name: nib.as_closest_canonical(image) for name, image in _images(case).items()}
    midline = round(np.nonzero(images["flair"].dataobj)[0].mean())
    for half, step in ((np.s_[:midline], 1), (np.s_[midline:], -1)):
        if not tumour[half].any():
            halves = {
                name: np.asanyarray(image.dataobj)[half][::step] for name, image in images.items()
            }
            affine = images["flair"].affine
            return {
                k: nib.Nifti1Image(np.concatenate([v, v[::-1]]), affine) for k, v in halves.items()
            }
    return None


def healthy(cases: list[Case], segment: partial) -> Iterator[str]:
    """Few patients have a hemisphere free of tumour, so this study takes the training ones too."""
    brains = filter(None, map(mirrored_healthy_half, cases))
    volumes_ml = [segment(**brain).volumes_ml["WT"] for brain in brains]
    yield f"Tumour in mirrored healthy halves, mL: {volumes_ml}"


def precision(cases: list[Case], segment: partial) -> Iterator[str]:
    masks = (
        [_depths(segment(**_images(c), precision=p)).voxels for p in ("float32", "bfloat16")]
        for c in cases
    )
    table = pd.DataFrame(_dice(*pair) for pair in masks)
    yield f"Dice of bfloat16 with float32:\n{table.agg(['mean', 'min']).round(4)}"


def scanner(cases: list[Case], segment: partial) -> Iterator[str]:
    rng, rows = np.random.default_rng(0), []
    for case in cases:
        images, truth = _images(case), read_mask(case.label, case.scheme)
        motions = {name: random_motion(rng, image) for name, image in images.items()}
        moved = {name: scanner_like(image, motions[name]) for name, image in images.items()}
        mask = _depths(segment(**moved))
        # The mask lies on the FLAIR as it was scanned; the truth lies where the head was before.
        back = Volume(mask.voxels, np.linalg.solve(motions["flair"], mask.affine))
        rows.append(
            {
                "WT Dice, as given": _scored(segment(**images), case)["WT"],
                "WT Dice, scanner-like": _dice(back.on(truth.grid, order=0), truth.voxels)["WT"],
                **{
                    f"{name} error, mm": motion_error_mm(moved, motions, name)
                    for name in SEQUENCES[:3]
                },
            }
        )
    yield str(pd.DataFrame(rows).agg(["mean", "max"]).round(3).T)


def main() -> None:
    studies = {each.__name__: each for each in (subsets, healthy, precision, scanner)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model")
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    args = parser.parse_args()
    seen = read_provenance(glioseg.find_bundle(args.model))["trained_on"]
    labelled = [case for case in glioseg.find_cases(args.data).cases if case.label]
    for name in args.only:
        cases = [case for case in labelled if name == "healthy" or case.patient not in seen]
        print(f"{name}, on {len(cases)} cases")
        print(
            *studies[name](cases, partial(glioseg.segment, model=args.model)), sep="\n", flush=True
        )


if __name__ == "__main__":
    main()
