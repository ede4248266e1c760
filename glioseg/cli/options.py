"""Options that several commands share."""

import argparse
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

DATA = "a folder of one or many cases (NIfTI or DICOM), a manifest or datalist, or a CSV of paths"
SCHEMES = "brats2020, brats2023, brats2024, decathlon, binary, or necrosis=1,oedema=2,enhancing=4"
MODEL = "a run's folder, or brats_whole_volume, brats_middle_slice or brats_multiclass"


def add_output(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=meaning)


def add_labels(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--labels", metavar="SCHEME", help=f"the label scheme {meaning}: {SCHEMES}")


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument("--no-report", dest="report", action="store_false", help="skip report.html")


def add_config_options(parser: ArgumentParser) -> None:
    parser.add_argument("--skull", choices=("auto", "on", "stripped"), help="where auto is unsure")
    parser.add_argument("--device", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=parse_setting,
        metavar="NAME=VALUE",
        help="any setting of the bundle's config; its model card lists them",
    )
    parser.add_argument(
        "--overlay", action="append", default=[], metavar="FILE", help="a config to lay over it"
    )


def parse_setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, parse_value(value)


def parse_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}
