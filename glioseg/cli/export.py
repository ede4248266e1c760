"""The command `glioseg export`."""

from argparse import ArgumentParser, Namespace

from glioseg.cli.options import MODEL, add_output


def define(parser: ArgumentParser) -> None:
    """Write a model as a bundle zip, TorchScript and ONNX."""
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    add_output(parser, "the folder for the three files")


def run(args: Namespace) -> None:
    from glioseg.pipeline.bundle.export import export_model

    for path in export_model(args.model, args.output):
        print(f"Wrote {path}")
