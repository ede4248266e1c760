"""The command `glioseg measure`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import glioseg
from glioseg.cli.options import DATA, add_labels, add_output, given


def define(parser: ArgumentParser) -> None:
    """Measure any tool's masks, or corrected ones: volumes, lesions, and change between visits."""
    parser.add_argument(
        "masks", type=Path, metavar="MASKS", help="a folder of masks named for their cases, or one"
    )
    parser.add_argument(
        "data",
        nargs="?",
        type=Path,
        metavar="DATA",
        help=f"the scans, which give the brain's volume and the side, and align visits: {DATA}",
    )
    add_output(parser, "the folder to write the tables and the report in")
    add_labels(parser, "of the masks, where glioseg did not write them")
    parser.add_argument(
        "--series", metavar="LIST", help="the DICOM series to use, by number, as in flair=5,t1=none"
    )
    parser.add_argument(
        "--viewers",
        action="store_true",
        help="also draw each case, in the report and in a viewer of its own; this takes longer",
    )


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.case import refuse
    from glioseg.pipeline.process import keep_freed_memory
    from glioseg.pipeline.progress import log

    keep_freed_memory()
    options = given(args, "labels", "series", "viewers")
    tables = glioseg.measure(args.masks, args.data, args.output, **options)
    log.info("The tables of %d cases are in %s", len(tables.rows["volumes"]), args.output)
    refuse(tables.problems)
