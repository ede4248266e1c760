"""Rebuild a bundle's ONNX graphs, and compare the masks of 8 bits with those of float32.

python -m benchmarks.graphs build DATA [--model RUN_OR_BUNDLE]
python -m benchmarks.graphs check DATA [--model RUN_OR_BUNDLE]

`build` calibrates on cases that the model was trained on, and `check` takes all the others.
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

import glioseg
from glioseg.pipeline.bundle.inference_job import plain_model
from glioseg.pipeline.bundle.models import inference_config
from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.patients import patient_key, patient_keys
from glioseg.pipeline.model_folders import read_provenance
from glioseg.pipeline.process import keep_freed_memory
from glioseg.transforms.core.labels import REGION_DEPTHS
from glioseg.transforms.core.mask_files import read_mask

_CALIBRATION_CASES = 24


def build(model: str | None, cases: Sequence[Case]) -> None:
    """Write the graphs of a bundle's present weights, calibrated on an even sample of cases."""
    from glioseg.pipeline.bundle.graphs import write_graphs

    config = inference_config(model, {})
    chosen = cases[:: max(len(cases) // _CALIBRATION_CASES, 1)]
    images = (config["preprocessing"](case.item())["image"] for case in chosen)
    write_graphs(glioseg.find_bundle(model), images, len(chosen))


def check(model: str | None, cases: Sequence[Case]) -> None:
    """Print how well the two precisions agree, each one's Dice, and its CPU time."""
    fast, exact = (
        plain_model(inference_config(model, {"device": "cpu", "precision": precision}), threads=1)
        for precision in ("auto", "float32")
    )
    if not fast or not exact or fast.graphs[0].precision != "int8":
        raise SystemExit("This model has no 8-bit graph that this CPU runs.")
    rows, seconds = [], np.zeros(2)
    for case in cases:
        if not (case.label and case.scheme):
            continue
        scans, masks = fast.prepare(case.item()), []
        for index, each in enumerate((fast, exact)):
            start = time.process_time()
            masks.append(each.segment(case.item(), scans).depths)
            seconds[index] += time.process_time() - start
        truth = read_mask(case.label, case.scheme).on(masks[0].grid, order=0)
        pairs = (masks[0].voxels, masks[1].voxels), *((mask.voxels, truth) for mask in masks)
        depths = [REGION_DEPTHS[region] for region in case.scheme.regions]
        rows.append([np.mean([_dice(a >= d, b >= d) for d in depths]) for a, b in pairs])
        print(case.id, *(f"{value:.4f}" for value in rows[-1]))
    agreement, in_8_bits, in_float32 = np.mean(rows, axis=0)
    print(f"{len(rows)} cases. Agreement: {agreement:.4f}, and at worst {np.min(rows, 0)[0]:.4f}.")
    print(f"Mean Dice: {in_8_bits:.4f} in 8 bits, and {in_float32:.4f} in float32.")
    print("CPU seconds a case, after reading: {:.2f} and {:.2f}.".format(*seconds / len(rows)))


def _dice(one: np.ndarray, other: np.ndarray) -> float:
    total = np.count_nonzero(one) + np.count_nonzero(other)
    return 2 * np.count_nonzero(one & other) / total if total else 1.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("build", "check"))
    parser.add_argument("data", nargs="+", help="folders or manifests of cases")
    parser.add_argument("--model", help="a run's folder; by default, brats_whole_volume")
    args = parser.parse_args()
    keep_freed_memory()
    seen = patient_keys(read_provenance(glioseg.find_bundle(args.model))["trained_on"])
    found = [case for data in args.data for case in glioseg.find_cases(data).cases]
    building = args.action == "build"
    cases = [case for case in found if (patient_key(case.patient) in seen) == building]
    (build if building else check)(args.model, cases)


if __name__ == "__main__":
    main()
