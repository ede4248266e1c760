"""One ONNX file that holds a model, and says how to make a mask with it."""

import base64
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx
from torch import nn

from glioseg import __version__
from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.inference_job import own_parts
from glioseg.pipeline.bundle.models import MODEL_SETTINGS
from glioseg.pipeline.files import FORMAT_VERSION
from glioseg.pipeline.inference.exported import INT8_KEY, RECORD_KEY
from glioseg.pipeline.inference.graphs import stored_graphs
from glioseg.pipeline.inference.origin import describe_runs
from glioseg.pipeline.inference.tracing import float_graph
from glioseg.transforms.core.cleanup import Limits
from glioseg.transforms.core.planes import Search

_AROUND_THE_NETWORK = ("preprocessing", "inferer", "postprocessing")
_VOLUME = (
    "Align the sequences, strip the skull, and turn the axes to RAS order (left to right, back to "
    "front, bottom to top). Crop to the brain, z-score each sequence over its non-zero voxels, "
    "and resample to 1 mm."
)
_CLEAN_UP = (
    "Threshold the probabilities at 0.5. A voxel is core (TC) only inside the whole tumour (WT), "
    "and enhancing (ET) only inside the core. glioseg then drops each connected component that "
    "has too few voxels above 0.9, by the limits under `clean_up`."
)
_STEPS = {
    "brats_whole_volume": {
        "preprocessing": f"{_VOLUME} An absent sequence is all zeros.",
        "input": "For each sequence in turn, three channels: the slice before, the slice, and the "
        "one after. Height and width are the two other RAS axes, in their order.",
        "planes": "Run every `slice_step`-th slice of each of `planes`, and interpolate the logits "
        "between. Average the planes' sigmoids. glioseg skips the places where an axial pass over "
        "every `scout_step`-th slice finds nothing. If the first or the last sequence is absent, "
        f"it adds {Search.lean} to the logit of that average.",
        "postprocessing": _CLEAN_UP,
    },
    "brats_multiclass": {
        "preprocessing": _VOLUME,
        "input": "A channel for each sequence. Height runs to the right, and width to the front.",
        "planes": "Run every axial slice, in the middle of a blank square of `image_size`. Take "
        "the softmax; a region's probability is the sum of its classes'.",
        "postprocessing": _CLEAN_UP,
    },
    "brats_middle_slice": {
        "preprocessing": "Strip the skull, and turn the axes to RAS order. Take axial slice n // 2 "
        "of n, scale each sequence from 0 to 1, and resize it bilinearly to `image_size` squared.",
        "input": "A channel for each sequence. Height runs to the right, and width to the front.",
        "planes": "Run that one slice. Take the sigmoid of one logit, or the softmax of two.",
        "postprocessing": "Resize the tumour's probability back, and threshold it at 0.5.",
    },
}


def onnx_file(config: Config, network: nn.Module, metadata: dict[str, Any]) -> bytes:
    """Return a float32 graph for any runtime, with all that `--model` needs in its metadata.

    Args:
        config: the model's inference config.
        network: its trained network, on the CPU.
        metadata: its metadata.json.
    """
    root, formats = Path(config["bundle_root"]), metadata["network_data_format"]
    graph = float_graph(network, formats["inputs"]["image"]["num_channels"])
    origin, pred = describe_runs([root]), formats["outputs"]["pred"]
    record = {
        "format_version": FORMAT_VERSION,
        "glioseg": __version__,
        "bundle": config.bundle,
        "settings": {name: config[name] for name in MODEL_SETTINGS if name in config.raw},
        "own_parts": [id_ for id_ in own_parts(config) if id_ in _AROUND_THE_NETWORK],
        "origin": origin,
    }
    # In the runs of release 0.1.0, channel_def names the logits.
    logits = pred.get("logit_channels") or list(pred["channel_def"].values())
    properties = {RECORD_KEY: json.dumps(record), "output": f"The logits of {', '.join(logits)}."}
    properties["sequences"] = ", ".join(config["sequences"])
    if record["own_parts"]:
        properties["config"] = json.dumps(config.definitions(_AROUND_THE_NETWORK))
    else:
        properties |= _STEPS[config.bundle] | {"settings": json.dumps(record["settings"])}
    if properties.get("postprocessing") == _CLEAN_UP:
        properties["clean_up"] = json.dumps(asdict(Limits()))
    if int8 := stored_graphs(root, weights_sha256=origin["weights_sha256"][0])("int8"):
        properties[INT8_KEY] = base64.b64encode(int8).decode()
    onnx.helper.set_model_props(graph, properties)
    graph.doc_string = (
        f"{metadata['task']}, from glioseg {__version__}. The file's metadata say how to prepare "
        "its input and read its output. Research software, not a medical device."
    )
    return graph.SerializeToString()
