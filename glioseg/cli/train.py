"""The command `glioseg train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import glioseg
from glioseg.cli.options import DATA, MODEL, add_config_options, add_labels, add_output, given


def define(parser: ArgumentParser) -> None:
    """Train or fine-tune a model, or resume its training."""
    add_recipe(parser, "the folder for the run, which becomes a bundle", "brats_whole_volume")


def run(args: Namespace) -> None:
    from glioseg.pipeline.process import keep_freed_memory

    keep_freed_memory()
    glioseg.train(args.data, args.output, **recipe(args))


def add_recipe(parser: ArgumentParser, output: str, bundle: str) -> None:
    """Add the options that say what to train on and how; `bundle` is the default one."""
    parser.add_argument(
        "data", nargs="+", type=Path, metavar="DATA", help=f"one or more data sets, each {DATA}"
    )
    add_output(parser, output)
    parser.add_argument(
        "--bundle",
        metavar="NAME",
        help=f"whose recipe to follow: {MODEL}; by default that of --from, or else {bundle}",
    )
    parser.add_argument(
        "--from",
        dest="start_from",
        metavar="MODEL",
        help="fine-tune this model, briefly and at a lower learning rate, and say if that helped",
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--epochs", type=int, metavar="N", help="train for this many epochs")
    length.add_argument("--minutes", type=float, metavar="M", help="train for about this long")
    parser.add_argument(
        "--sequences", metavar="LIST", help="the sequences to learn from, such as t1ce,flair"
    )
    parser.add_argument(
        "--masks",
        type=Path,
        metavar="FOLDER",
        help="take the true masks from this folder, such as one of corrected masks",
    )
    _add_flag(parser, "use-unedited", "also train on a model's masks that nobody has changed")
    parser.add_argument(
        "--tumour-free",
        "--tumour_free",
        action="append",
        type=Path,
        metavar="FOLDER",
        help="add a data set of people with no tumour, which needs no masks; it may be repeated",
    )
    _add_flag(parser, "skip-unlabelled", "leave out the cases that have no mask")
    add_labels(parser, "of the masks")
    add_config_options(parser)


def recipe(args: Namespace) -> dict[str, Any]:
    """Return those options as keyword arguments of `glioseg.train`."""
    names = (
        *("bundle", "start_from", "epochs", "minutes", "sequences", "masks", "use_unedited"),
        *("tumour_free", "skip_unlabelled", "labels", "skull", "overrule", "device"),
    )
    return given(args, *names) | {"overlays": args.overlay} | dict(args.set)


def _add_flag(parser: ArgumentParser, name: str, meaning: str) -> None:
    """Take MONAI's spelling too, `--a_flag true`, which is the one that errors suggest."""
    spellings = (f"--{name}", f"--{name.replace('-', '_')}")
    parser.add_argument(*spellings, nargs="?", const="true", metavar="true", help=meaning)
