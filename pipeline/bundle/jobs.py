"""The three jobs that a config can run, whichever interface asks for them."""

import inspect
import sys
import traceback
from typing import Any

import monai.bundle
from monai.bundle import ConfigParser

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.compute import choose_device, process_group
from glioseg.pipeline.process import keep_freed_memory
from glioseg.pipeline.progress import show_log
from glioseg.transforms.core.errors import InputError


def run_job(config: Config) -> Any:
    """Run a config's job, with any other processes that `torchrun` started; return its result."""
    with process_group(choose_device(config["device"])):
        # Each job imports only its own stage: segmenting needs neither TensorBoard nor pandas.
        if config.job == "train":
            from glioseg.pipeline.bundle.training_job import train

            return train(config)
        if config.job == "evaluate":
            from glioseg.pipeline.bundle.evaluation_job import evaluate

            return evaluate(config)
        from glioseg.pipeline.bundle.inference_job import run_evaluator

        return run_evaluator(config)


def launch(job: str, bundle: str) -> Any:
    """Be a config's `run` section. Under `python -m monai.bundle`, it is the entry point too.

    Args:
        job: train, evaluate or inference.
        bundle: the shipped bundle that the config descends from.
    """
    main = sys.modules["__main__"].__spec__
    if main is None or main.name != "monai.bundle.__main__":
        return run_job(_running_config())
    keep_freed_memory()
    show_log()
    try:
        return run_job(_running_config())
    except (InputError, OSError) as error:
        sys.exit(f"glioseg: {bundle} {job}: {error}")


def _running_config() -> Config:
    """Return the config that is building `launch`.

    MONAI shows a component its own arguments only, so the parser is taken from the call stack. No
    other way reveals a mistyped override, or the overlays that a run must record.
    """
    frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]
    owners = (frame.f_locals.get("self") for frame in frames)
    if (parser := next((own for own in owners if isinstance(own, ConfigParser)), None)) is None:
        raise RuntimeError("glioseg.launch can only be called from a bundle config.")
    # An override at the default's own value leaves no trace in the parser.
    calls = (frame for frame in frames if frame.f_code is inspect.unwrap(monai.bundle.run).__code__)
    return Config.of_parser(parser, [id_ for call in calls for id_ in call.f_locals["override"]])
