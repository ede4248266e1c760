"""The command `glioseg evaluate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import glioseg
from glioseg.cli.options import DATA, add_labels, add_output, add_report, given


def define(parser: ArgumentParser) -> None:
    """Score any tool's masks as BraTS does."""
    parser.add_argument(
        "predictions",
        type=Path,
        metavar="PREDICTIONS",
        help="a folder of masks that are named for their cases, or one mask",
    )
    parser.add_argument(
        "second",
        nargs="?",
        type=Path,
        metavar="SECOND",
        help="a second folder of masks, to compare with the first case by case",
    )
    parser.add_argument(
        "truth", type=Path, metavar="TRUTH", help=f"a folder of true masks; or {DATA}"
    )
    add_output(parser, "the folder for the scores and the report")
    add_labels(parser, "of the truth")
    parser.add_argument(
        "--prediction-labels",
        metavar="SCHEME",
        help="the label scheme of the predictions, if glioseg did not write them",
    )
    parser.add_argument(
        "--lesion-rules",
        metavar="CHALLENGE",
        help="which BraTS challenge's rules the lesion-wise scores follow: glioma2023 (the "
        "default), glioma2024, metastases, meningioma or paediatric",
    )
    parser.add_argument(
        "--match-voxels",
        action="store_true",
        help="compare masks of one shape voxel for voxel, even where their headers disagree",
    )
    add_report(parser)


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.case import refuse
    from glioseg.pipeline.process import keep_freed_memory

    keep_freed_memory()
    options = given(args, "labels", "prediction_labels", "lesion_rules", "match_voxels", "report")
    result = glioseg.evaluate(
        args.predictions, args.truth, args.output, compare=args.second, **options
    )
    refuse(result.problems)
