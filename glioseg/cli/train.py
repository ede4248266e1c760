"""The command `glioseg train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import glioseg
from glioseg.cli.options import (
    DATA,
    MODEL,
    add_config_options,
    add_labels,
    add_output,
    given,
)


def define(parser: ArgumentParser) -> None:
    """Train a model, or resume its training."""
    add_recipe(parser, "the run's folder", "brats_whole_volume")
    parser.add_argument("--from", dest="start_from", metavar="MODEL", help="a model to fine-tune")


def run(args: Namespace) -> None:
    from glioseg.pipeline.process import keep_freed_memory

    keep_freed_memory()
    glioseg.train(args.data, args.output, start_from=args.start_from, **recipe(args))


def add_recipe(parser: ArgumentParser, output: str, bundle: str) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help=DATA)
    add_output(parser, output)
    parser.add_argument(
        "--bundle", metavar="NAME", help=f"whose recipe to follow: {MODEL} (default: {bundle})"
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--epochs", type=int, metavar="N")
    length.add_argument("--minutes", type=float, metavar="M", help="a time budget")
    parser.add_argument("--sequences", metavar="LIST", help="such as flair or t1ce,flair")
    parser.add_argument(
        "--skip-unlabelled",
        "--skip_unlabelled",
        nargs="?",
        const="true",
        metavar="true",
        help="leave out cases that have no mask",
    )
    add_labels(parser, "of the masks")
    add_config_options(parser)


def recipe(args: Namespace) -> dict[str, Any]:
    names = ("bundle", "epochs", "minutes", "sequences", "skip_unlabelled", "labels", "skull")
    return given(args, *names, "device") | {"overlays": args.overlay} | dict(args.set)
