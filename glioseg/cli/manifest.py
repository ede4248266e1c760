"""The command `glioseg manifest`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

import glioseg
from glioseg.cli.options import (
    DATA,
    add_labels,
)


def define(parser: ArgumentParser) -> None:
    """Find cases, report every problem with them, and split them by patient."""
    parser.add_argument("data", type=Path, metavar="DATA", help=DATA)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a manifest to write")
    parser.add_argument("--voxels", action="store_true", help="read every voxel, not only headers")
    parser.add_argument("--seed", type=int, default=0, help="of the splits")
    add_labels(parser, "of the masks")


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.checks import check_cases, copied_cases
    from glioseg.pipeline.cases.manifest import write_manifest
    from glioseg.transforms.core.errors import InputError

    found = glioseg.find_cases(args.data, args.labels)
    problems = [*found.problems, *check_cases(found.cases, args.voxels), *copied_cases(found.cases)]
    patients = {case.patient for case in found.cases}
    print(f"{len(found.cases)} cases of {len(patients)} patients")
    kinds = Counter((case.sequences, case.label and str(case.scheme)) for case in found.cases)
    for (sequences, scheme), count in kinds.most_common():
        print(
            f"{count:>6} with {', '.join(sequences)}; {f'labels {scheme}' if scheme else 'no mask'}"
        )
    for problem in problems:
        print(problem)
    if problems:
        raise InputError(f"{len(problems)} problems. No manifest is written until they are fixed.")
    if args.output:
        write_manifest(args.output, found.cases, args.seed)
        print(f"Wrote {args.output}")
