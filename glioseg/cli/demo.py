"""The command `glioseg demo`."""

from argparse import ArgumentParser, Namespace
from typing import Any

import glioseg
from glioseg.cli.options import add_output

# Phantoms are simple, so a narrow network learns them in seconds.
_RECIPE: dict[str, Any] = {
    "features": [16] * 6,
    "patch_size": 64,
    "batch_size": 8,
    "learning_rate": 0.01,
}


def define(parser: ArgumentParser) -> None:
    """Make brain phantoms, then train briefly, segment, score and report."""
    add_output(parser, "the folder for all of it")


def run(args: Namespace) -> None:
    from glioseg.pipeline.cases.case import CaseList, refuse
    from glioseg.pipeline.phantoms import write_phantoms
    from glioseg.pipeline.process import keep_freed_memory
    from glioseg.pipeline.scoring.evaluate import score_folders

    keep_freed_memory()
    out = args.output.absolute()
    data = write_phantoms(out / "phantoms", 8)
    run = glioseg.train(data, out / "run", epochs=3, steps_per_epoch=60, val_interval=3, **_RECIPE)
    cases = glioseg.find_cases(run / "split.json").cases
    held_out = CaseList([case for case in cases if "training" not in case.sides.values()])
    glioseg.segment_cases(held_out, out / "masks", model=run)
    refuse(score_folders([out / "masks"], held_out, out).problems)
    print(f"Open {out / 'report.html'}. Scores on phantoms say nothing of accuracy on real scans.")
