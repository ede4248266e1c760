"""The command line. Each command is a module with `define(parser)` and `run(args)`.

Those modules import the pipeline only inside `run`, so that `--help` answers at once.
"""

import argparse
import sys
from collections.abc import Sequence

from glioseg import InputError, __version__
from glioseg.cli import demo, download, evaluate, export, manifest, measure, segment, study, train

_COMMANDS = (segment, measure, train, evaluate, manifest, study, export, download, demo)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status: 0 only where every case succeeded."""
    args = _parser().parse_args(arguments)

    from glioseg.pipeline.progress import show_log

    show_log()
    try:
        args.run(args)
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
    for command in _COMMANDS:
        name, summary = command.__name__.rpartition(".")[2], command.define.__doc__
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(run=command.run)
        command.define(own)
    return parser
