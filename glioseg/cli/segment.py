"""The command `glioseg segment`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import glioseg
from glioseg.cli.options import (
    DATA,
    MODEL,
    add_config_options,
    add_labels,
    add_output,
    add_report,
    given,
)


def define(parser: ArgumentParser) -> None:
    """Write tumour masks, volumes and a report."""
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA", help=DATA)
    for name in ("flair", "t1", "t1ce", "t2"):
        parser.add_argument(f"--{name}", metavar="FILE", help="one case's scan, in place of DATA")
    parser.add_argument("--case", metavar="ID", help="that case's name; by default, its files'")
    add_output(parser, "the folder for the masks")
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        help=f"{MODEL}; repeat it to ensemble (default: brats_whole_volume)",
    )
    parser.add_argument("--probabilities", action="store_true", help="save probabilities too")
    parser.add_argument("--series", metavar="LIST", help="DICOM series to use: flair=5,t1=none")
    parser.add_argument("--align", choices=("auto", "always", "never"), help="the sequences")
    add_labels(parser, "to write the masks in")
    add_report(parser)
    add_config_options(parser)


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.case import CaseList
    from glioseg.pipeline.cases.single import single_case
    from glioseg.pipeline.process import import_monai_quickly, keep_freed_memory
    from glioseg.transforms.core.errors import InputError
    from glioseg.transforms.core.sequences import SEQUENCES

    scans = given(args, *SEQUENCES)
    if bool(scans) == bool(args.data) or (args.case and args.data):
        raise InputError("Give either DATA, or one case with --flair, --t1, --t1ce or --t2.")
    settings = given(args, "labels", "device", "series", "align", "skull") | {"report": args.report}
    settings |= {"save_probabilities": True} if args.probabilities else {}
    settings |= {"ensemble": [glioseg.find_bundle(model) for model in args.model[1:]]}
    settings |= dict(args.set)
    if scans:
        data = CaseList([single_case(settings.get("labels"), args.case, **scans)])
    else:
        data = glioseg.find_cases(args.data, settings.get("labels"), series=settings.get("series"))
        settings["dataset_dir"] = args.data
    keep_freed_memory()
    if not args.overlay:  # which might name any part of MONAI
        import_monai_quickly()
    model = next(iter(args.model), None)
    glioseg.segment_cases(data, args.output, model=model, overlays=args.overlay, **settings)
