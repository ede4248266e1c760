"""The command `glioseg segment`."""

from argparse import ArgumentParser, Namespace

import glioseg
from glioseg.cli.options import DATA, add_config_options, add_labels, add_output, add_report, given

_SCANS = {"flair": "FLAIR", "t1": "T1 without contrast", "t1ce": "T1 with contrast", "t2": "T2"}
_SETTINGS = (
    *("labels", "device", "series", "align", "skull", "overrule"),
    *("report", "save_probabilities", "save_scans", "template"),
)


def define(parser: ArgumentParser) -> None:
    """Write tumour masks, their measurements and a report."""
    parser.add_argument("data", nargs="?", metavar="DATA", help=DATA)
    for name, title in _SCANS.items():
        parser.add_argument(
            f"--{name}", metavar="FILE", help=f"one case's {title}, in place of DATA"
        )
    parser.add_argument(
        "--case", metavar="ID", help="the name of that one case; by default, its files give it"
    )
    add_output(parser, "the folder for the masks, the tables and the report")
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        help="brats_whole_volume (the default), brats_middle_slice or brats_multiclass; the folder "
        "of a training run or of `study folds`; or an exported ONNX file. Repeat it to average "
        "several runs",
    )
    parser.add_argument(
        "--probabilities",
        dest="save_probabilities",
        action="store_const",
        const=True,
        help="also write each region's probability in every voxel",
    )
    parser.add_argument(
        "--save-scans",
        action="store_const",
        const=True,
        help="also write the aligned, stripped scans, the masks on their grid, and the transforms",
    )
    parser.add_argument(
        "--template",
        metavar="FILE",
        help="save those scans moved rigidly into the space of this image, such as SRI24's T1",
    )
    parser.add_argument(
        "--series",
        metavar="LIST",
        help="choose DICOM series by their numbers, as in flair=5,t1=none",
    )
    parser.add_argument(
        "--align",
        choices=("auto", "always", "never"),
        help="whether to align the sequences to each other; by default, where they need it",
    )
    add_labels(parser, "to write the masks in")
    add_report(parser)
    add_config_options(parser)


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.case import CaseList
    from glioseg.pipeline.cases.single import single_case
    from glioseg.pipeline.process import return_freed_volumes

    scans, data = given(args, *_SCANS), args.data
    if bool(scans) == bool(data) or (args.case and data):
        raise glioseg.InputError(
            "Give either DATA, or one case with --flair, --t1, --t1ce or --t2."
        )
    model, *others = args.model or [None]
    settings = given(args, *_SETTINGS) | dict(args.set)
    if others:
        settings["ensemble"] = others
    if scans:
        data = CaseList([single_case(settings.get("labels"), args.case, **scans)])
    return_freed_volumes()
    glioseg.segment_cases(data, args.output, model=model, overlays=args.overlay, **settings)
