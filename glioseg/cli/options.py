"""Options that several commands share."""

import argparse
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

DATA = (
    "a folder of one or many cases (NIfTI, DICOM and other formats), a manifest or datalist, a CSV "
    "file of paths, or a pattern such as 'scans/{patient}/{visit}/{sequence}.nii.gz'"
)
SCHEMES = (
    "brats2015, brats2020, brats2023, brats2024, brats-ped, decathlon, binary, or values as in "
    "necrosis=1,oedema=2,enhancing=4"
)
MODEL = "a run's folder, or brats_whole_volume, brats_middle_slice or brats_multiclass"
_OWN_OPTIONS = {"output_dir": "-o", "dataset_dir": "DATA", "data": "DATA", "model": "--model"}


def add_output(parser: ArgumentParser, meaning: str) -> None:
    """Add `-o`, which every command that writes a folder requires."""
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=meaning)


def add_labels(parser: ArgumentParser, meaning: str) -> None:
    """Add `--labels`; `meaning` completes "the label scheme ..."."""
    parser.add_argument("--labels", metavar="SCHEME", help=f"the label scheme {meaning}: {SCHEMES}")


def add_report(parser: ArgumentParser) -> None:
    """Add `--no-report`."""
    parser.add_argument(
        "--no-report",
        dest="report",
        action="store_false",
        help="write neither report.html nor the cases' viewers",
    )


def add_check_options(parser: ArgumentParser) -> None:
    """Add the options by which a user overrules what glioseg makes of the scans."""
    parser.add_argument(
        "--skull",
        choices=("auto", "on", "stripped"),
        help="say whether the scans have their skulls on; by default, their voxels decide",
    )
    parser.add_argument(
        "--overrule",
        action="append",
        metavar="CHECK",
        help="skip one check of the scans: sequence, size, coverage, alignment or background; "
        "repeat it to skip several",
    )


def add_config_options(parser: ArgumentParser) -> None:
    """Add the options of the commands that run a bundle's config."""
    add_check_options(parser)
    parser.add_argument(
        "--device", help="where the network runs: cpu, cuda or cuda:N; by default, a GPU if any"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=parse_setting,
        metavar="NAME=VALUE",
        help="change any setting of the bundle's config; its model card lists them",
    )
    parser.add_argument(
        "--overlay",
        action="append",
        default=[],
        metavar="FILE",
        help="lay a config file, or one of the bundle's own by name, over the bundle's config",
    )


def parse_setting(text: str) -> tuple[str, Any]:
    """Read `NAME=VALUE`."""
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    if name in _OWN_OPTIONS:
        raise argparse.ArgumentTypeError(f"give {name} as {_OWN_OPTIONS[name]} instead")
    return name, parse_value(value)


def parse_value(text: str) -> Any:
    """Read a value as JSON, or else as text."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named options that the user set."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}
