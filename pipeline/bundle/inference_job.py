"""The inference job, and the model of an inference config. Torch is imported only if needed."""

import ctypes.util
import os
import sys
from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.config import Config, differing
from glioseg.pipeline.cases.case import CaseList
from glioseg.pipeline.cases.find import find_cases
from glioseg.pipeline.inference.batch import Batch, segment_in_threads
from glioseg.pipeline.inference.case_files import Wanted
from glioseg.pipeline.inference.exported import Exported
from glioseg.pipeline.inference.graphs import PRECISIONS, Graph, open_graph, stored_graphs
from glioseg.pipeline.inference.origin import Origin, describe_runs
from glioseg.pipeline.inference.plain_model import PlainModel
from glioseg.pipeline.inference.result import Model
from glioseg.pipeline.measuring.tables import Tables
from glioseg.pipeline.model_folders import DEFAULT_BUNDLE, WEIGHTS, find_members
from glioseg.transforms.core.runtime import default_threads
from glioseg.transforms.scanner import PrepareScans

# The ids that are parts of the program, as opposed to its settings.
_MODEL_PARTS = ("preprocessing", "network", "inferer", "postprocessing", "torch_device")
BATCH_PARTS = ("cases", "dataset", "dataloader", "handlers", "evaluator")
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA's, WSL's and AMD's
_MAX_WORKERS = 4  # each holds a case in memory


def segment(config: Config) -> Tables | None:
    """Run the job, without torch where that gives the same masks, and return its tables."""
    cases = config.raw["cases"]
    if isinstance(cases, CaseList) or cases == config.shipped["cases"]:
        if not isinstance(cases, CaseList):
            cases = find_cases(config["dataset_dir"], config["labels"], series=config["series"])
            config = config.changed({"cases": cases})
        # A case to a core wastes least. Cores that are left over help with the network.
        workers = min(len(cases.cases) or 1, default_threads(), _MAX_WORKERS)
        if model := plain_model(config, threads=default_threads() - workers + 1):
            names = ("report", "save_probabilities", "save_scans", "template")
            wanted = Wanted(*(config[name] for name in names))
            description = model.origin | {"covers": "volume", "engine": model.graphs[0].engine}
            batch = Batch(cases, Path(config["output_dir"]), description, _recipe(config), wanted)
            return segment_in_threads(batch, model, workers)
    return run_evaluator(config)


def run_evaluator(config: Config) -> Tables | None:
    """Run the job by the config's own `evaluator`. One that is not ours returns no tables."""
    from glioseg.pipeline.compute import choose_device, process_group
    from glioseg.pipeline.inference.segmenter import Segmenter

    with process_group(choose_device(config["device"])):
        evaluator = config["evaluator"]
        if isinstance(evaluator, Segmenter):
            evaluator.settings = _recipe(config)
        return evaluator.run()


def model_of(config: Config) -> Model:
    """Return the model that an inference config defines."""
    if model := plain_model(config):
        return model
    from glioseg.pipeline.inference.torch_model import TorchModel

    return TorchModel(**{id_: config[id_] for id_ in (*_MODEL_PARTS, "sequences")})


def plain_model(config: Config, threads: int | None = None) -> PlainModel | None:
    """Return the config's model without torch, or None if it needs torch.

    It does on a GPU, in several processes, with parts other than the shipped ones, and with
    weights that have no graphs.
    """
    if config.bundle != DEFAULT_BUNDLE or own_parts(config) or not _on_one_cpu(config):
        return None
    if config["precision"] not in PRECISIONS or not (network := _graphs(config, threads)):
        return None
    return PlainModel(
        *network,
        config["sequences"],
        PrepareScans(config["skull"], config["align"], config["overrule"]),
        {name: config[name] for name in ("planes", "slice_step", "scout_step", "dense")},
        config["save_probabilities"],
    )


def own_parts(config: Config) -> list[str]:
    """Return the ids of the parts that differ from the shipped bundle's, settings aside."""
    changed = differing(config.raw, config.shipped)
    return [
        id_
        for id_ in ("network_def", *_MODEL_PARTS, *BATCH_PARTS, "initialize", "finalize")
        if id_ in changed and not isinstance(config.raw.get(id_), CaseList | Exported)
    ]


def _graphs(config: Config, threads: int | None) -> tuple[list[Graph], Origin] | None:
    if isinstance(exported := config.raw["network"], Exported):
        return [exported.graph(config["precision"], threads)], exported.origin
    others = [root for model in config["ensemble"] for root in find_members(model)]
    roots = [Path(config["bundle_root"]), *others]
    members = [config, *(Config.read(root, "inference", {}) for root in others)]
    if not all((root / WEIGHTS).is_file() for root in roots) or any(map(own_parts, members)):
        return None
    origin, graphs = describe_runs(roots), []
    for root, member, digest in zip(roots, members, origin["weights_sha256"], strict=True):
        made_from = {"sequences": config["sequences"], "features": member.raw.get("features")}
        stored = stored_graphs(root, weights_sha256=digest, **made_from)
        if not (graph := open_graph(stored, config["precision"], threads)):
            return None
        graphs.append(graph)
    return graphs, origin


def _on_one_cpu(config: Config) -> bool:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        return False
    device = "auto" if config.raw["device"] == config.shipped["device"] else config["device"]
    has_driver = any(Path(name).exists() for name in _GPU_DEVICES) or (
        os.name == "nt" and ctypes.util.find_library("nvcuda")
    )
    if device == "auto" and (has_driver or "torch" in sys.modules):
        from glioseg.pipeline.compute import choose_device

        device = choose_device(device)
    return str(device) in ("auto", "cpu")


def _recipe(config: Config) -> dict[str, Any]:
    """Return the definitions of all that decides a mask, besides the weights."""
    parts = ["network_def", "inferer", "postprocessing", "preprocessing"]
    transform = config.definitions(["dataset::transform"]) if "dataset" in own_parts(config) else {}
    recipe = config.definitions(parts) | transform
    circumstances = ("bundle_root", "output_dir", "device", "save_probabilities")
    return {id_: recipe[id_] for id_ in sorted(recipe) if id_ not in circumstances}
