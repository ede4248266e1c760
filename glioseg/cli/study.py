"""The command `glioseg study`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import glioseg
from glioseg.cli.options import given, parse_setting, parse_value
from glioseg.cli.train import add_recipe, recipe


def define(parser: ArgumentParser) -> None:
    """Compare sequences or settings, or cross-validate; it goes on where it stopped."""
    parser.add_argument(
        "kind",
        choices=("sequences", "ablation", "folds"),
        help="train on each sequence alone, vary one setting at a time, or cross-validate",
    )
    add_recipe(parser, "the folder for the study's runs and results", "brats_middle_slice")
    parser.add_argument(
        "--seeds",
        nargs="+",
        default=[],
        metavar="N",
        help="train every variant once with each of these seeds",
    )
    parser.add_argument(
        "--folds",
        type=int,
        default=5,
        metavar="K",
        help="split the patients into this many folds (default: 5)",
    )
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        type=_values,
        metavar="NAME=A,B",
        help="for an ablation: a setting's values, in place of the paper's grid",
    )
    parser.add_argument(
        "--grid",
        type=Path,
        metavar="FILE",
        help="for an ablation: a JSON file with a list of values for each setting",
    )
    parser.add_argument(
        "--cross",
        action="store_true",
        help="for an ablation: train every combination of the values",
    )


def run(args: Namespace) -> None:
    from glioseg.pipeline.files import read_json
    from glioseg.pipeline.process import keep_freed_memory

    grid = read_json(args.grid) if args.grid else {}
    if not isinstance(grid, dict) or (args.grid and not grid):
        raise glioseg.InputError(f'{args.grid} is no grid. Write one as {{"dropout": [0, 0.2]}}.')
    options = given(args, "cross", "folds") | recipe(args)
    options["grid"] = grid | dict(args.vary) or None
    seeds = [seed for listed in args.seeds for seed in listed.split(",")]
    keep_freed_memory()
    glioseg.study(args.kind, args.data, args.output, seeds=seeds, **options)


def _values(text: str) -> tuple[str, list[Any]]:
    name, values = parse_setting(text)
    if isinstance(values, str):
        return name, [parse_value(value.strip()) for value in values.split(",")]
    return name, values if isinstance(values, list) else [values]
