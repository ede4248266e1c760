"""The command line's arguments. It imports nothing heavy, so that `--help` answers at once."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glioseg import __version__

_DATA = "a folder of one or many cases (NIfTI or DICOM), a manifest or datalist, or a CSV of paths"
_SCHEMES = "brats2020, brats2023, brats2024, decathlon, binary, or necrosis=1,oedema=2,enhancing=4"
_MODEL = "a run's folder, or brats_whole_volume, brats_middle_slice or brats_multiclass"


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)

    from glioseg import InputError, commands
    from glioseg.pipeline.progress import show_log

    show_log()
    try:
        getattr(commands, args.command)(args)
    except (InputError, OSError) as error:
        print(f"glioseg {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "glioseg",
        description="Brain-tumour segmentation from MRI. Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for define in (_segment, _train, _evaluate, _manifest, _study, _export, _download, _demo):
        name, summary = define.__name__.lstrip("_"), define.__doc__
        define(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def _segment(parser: argparse.ArgumentParser) -> None:
    """Write tumour masks, volumes and a report."""
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA", help=_DATA)
    for name in ("flair", "t1", "t1ce", "t2"):
        parser.add_argument(f"--{name}", metavar="FILE", help="one case's scan, in place of DATA")
    parser.add_argument("--case", metavar="ID", help="that case's name; by default, its files'")
    _add_output(parser, "the folder for the masks")
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        help=f"{_MODEL}; repeat it to ensemble (default: brats_whole_volume)",
    )
    parser.add_argument("--probabilities", action="store_true", help="save probabilities too")
    parser.add_argument("--series", metavar="LIST", help="DICOM series to use: flair=5,t1=none")
    parser.add_argument("--align", choices=("auto", "always", "never"), help="the sequences")
    _add_labels(parser, "to write the masks in")
    _add_report(parser)
    _add_config_options(parser)


def _train(parser: argparse.ArgumentParser) -> None:
    """Train a model, or resume its training."""
    _add_recipe(parser, "the run's folder", "brats_whole_volume")
    parser.add_argument("--from", dest="start_from", metavar="MODEL", help="a model to fine-tune")


def _study(parser: argparse.ArgumentParser) -> None:
    """Compare sequences or settings, or cross-validate; it goes on where it stopped."""
    parser.add_argument("kind", choices=("sequences", "ablation", "folds"))
    _add_recipe(parser, "the study's folder", "brats_middle_slice")
    parser.add_argument("--seeds", nargs="+", default=[], metavar="N", help="train once with each")
    parser.add_argument("--folds", type=int, default=5, metavar="K", help="for folds (default: 5)")
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        type=_values,
        metavar="NAME=A,B",
        help="for an ablation: a setting's values, in place of the paper's grid",
    )
    parser.add_argument("--grid", type=Path, metavar="FILE", help="the same, as JSON lists by name")
    parser.add_argument("--cross", action="store_true", help="train every combination of values")


def _evaluate(parser: argparse.ArgumentParser) -> None:
    """Score any tool's masks as BraTS does."""
    parser.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a folder of masks")
    parser.add_argument(
        "second", nargs="?", type=Path, metavar="SECOND", help="another, to compare"
    )
    parser.add_argument("truth", type=Path, metavar="TRUTH", help=f"a folder of masks; or {_DATA}")
    _add_output(parser, "the folder for the scores")
    _add_labels(parser, "of the truth")
    parser.add_argument("--prediction-labels", metavar="SCHEME", help="that of the predictions")
    _add_report(parser)


def _manifest(parser: argparse.ArgumentParser) -> None:
    """Find cases, report every problem with them, and split them by patient."""
    parser.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a manifest to write")
    parser.add_argument("--voxels", action="store_true", help="read every voxel, not only headers")
    parser.add_argument("--seed", type=int, default=0, help="of the splits")
    _add_labels(parser, "of the masks")


def _export(parser: argparse.ArgumentParser) -> None:
    """Write a model as a bundle zip, TorchScript and ONNX."""
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    _add_output(parser, "the folder for the three files")


def _download(parser: argparse.ArgumentParser) -> None:
    """Download the Medical Segmentation Decathlon's brain tumours (7 GB)."""
    _add_output(parser, "the folder for the dataset")
    parser.add_argument("--url", help="a mirror of Task01_BrainTumour.tar")
    parser.add_argument("--md5", help="the mirror's checksum, if it is not the original's")


def _demo(parser: argparse.ArgumentParser) -> None:
    """Make brain phantoms, then train briefly, segment, score and report."""
    _add_output(parser, "the folder for all of it")


def _add_recipe(parser: argparse.ArgumentParser, output: str, bundle: str) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    _add_output(parser, output)
    parser.add_argument(
        "--bundle", metavar="NAME", help=f"whose recipe to follow: {_MODEL} (default: {bundle})"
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
    _add_labels(parser, "of the masks")
    _add_config_options(parser)


def _add_output(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=meaning)


def _add_labels(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--labels", metavar="SCHEME", help=f"the label scheme {meaning}: {_SCHEMES}"
    )


def _add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-report", dest="report", action="store_false", help="skip report.html")


def _add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--skull", choices=("auto", "on", "stripped"), help="where auto is unsure")
    parser.add_argument("--device", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="NAME=VALUE",
        help="any setting of the bundle's config; its model card lists them",
    )
    parser.add_argument(
        "--overlay", action="append", default=[], metavar="FILE", help="a config to lay over it"
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, _value(value)


def _values(text: str) -> tuple[str, list[Any]]:
    name, values = _setting(text)
    if isinstance(values, str):
        return name, [_value(value.strip()) for value in values.split(",")]
    return name, values if isinstance(values, list) else [values]


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
