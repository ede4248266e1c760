"""The command `glioseg manifest`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import glioseg
from glioseg.cli.options import DATA, add_check_options, add_labels, given


def define(parser: ArgumentParser) -> None:
    """Find cases, report every problem with them, and split them by patient."""
    parser.add_argument(
        "data", nargs="+", type=Path, metavar="DATA", help=f"one or more data sets, each {DATA}"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="write the cases, their splits and the files passed over to this JSON file",
    )
    parser.add_argument(
        "--voxels",
        action="store_true",
        help="read every scan whole, and report what `segment` would find wrong with its voxels",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="the seed by which patients are dealt to the splits"
    )
    parser.add_argument(
        "--series",
        metavar="CHOICE",
        help="choose DICOM series by their numbers, as in flair=5,t1=none",
    )
    add_labels(parser, "of the masks")
    add_check_options(parser)


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.checks import Review, check_cases, copied_cases, review_cases
    from glioseg.pipeline.cases.manifest import inventory, write_manifest
    from glioseg.transforms.core.errors import InputError

    found = glioseg.find_cases(args.data, args.labels, series=args.series)
    if args.voxels:
        review = review_cases(found.cases, **given(args, "skull", "overrule"))
    else:
        review = Review(check_cases(found.cases), [], [])
    problems = [*found.problems, *review.problems, *copied_cases(found.cases)]
    for line in (*inventory(found, review.notes, review.warnings), *problems):
        print(line)
    if problems:
        raise InputError(f"{len(problems)} problems. No manifest is written until they are fixed.")
    if args.output:
        write_manifest(args.output, found, args.seed)
        print(f"Wrote {args.output}")
