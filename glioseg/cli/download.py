"""The command `glioseg download`."""

from argparse import ArgumentParser, Namespace

from glioseg.cli.options import add_output


def define(parser: ArgumentParser) -> None:
    """Download the Medical Segmentation Decathlon's brain tumours (7 GB)."""
    add_output(parser, "the folder for the dataset")
    parser.add_argument("--url", help="a mirror of Task01_BrainTumour.tar")
    parser.add_argument("--md5", help="the mirror's checksum, if it is not the original's")


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.download import download_decathlon

    print(f"The dataset is in {download_decathlon(args.output, args.url, args.md5)}")
