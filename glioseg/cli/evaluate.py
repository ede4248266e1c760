"""The command `glioseg evaluate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import glioseg
from glioseg.cli.options import (
    DATA,
    add_labels,
    add_output,
    add_report,
    given,
)


def define(parser: ArgumentParser) -> None:
    """Score any tool's masks as BraTS does."""
    parser.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a folder of masks")
    parser.add_argument(
        "second", nargs="?", type=Path, metavar="SECOND", help="another, to compare"
    )
    parser.add_argument("truth", type=Path, metavar="TRUTH", help=f"a folder of masks; or {DATA}")
    add_output(parser, "the folder for the scores")
    add_labels(parser, "of the truth")
    parser.add_argument("--prediction-labels", metavar="SCHEME", help="that of the predictions")
    add_report(parser)


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.case import refuse
    from glioseg.pipeline.process import keep_freed_memory

    keep_freed_memory()
    options = given(args, "labels", "prediction_labels", "report")
    result = glioseg.evaluate(
        args.predictions, args.truth, args.output, compare=args.second, **options
    )
    refuse(result.problems)
