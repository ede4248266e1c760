"""Saving a run's network as the ONNX graphs that segment on a CPU without torch."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.files import file_digest, write_bytes, write_record
from glioseg.pipeline.inference.graphs import FILES, INDEX, open_graph
from glioseg.pipeline.inference.quantise import quantised_graph
from glioseg.pipeline.inference.tracing import float_graph
from glioseg.pipeline.model_folders import WEIGHTS
from glioseg.pipeline.networks import FoldedUNet
from glioseg.pipeline.progress import log
from glioseg.pipeline.weights import load_weights, network_digest
from glioseg.transforms.core.windows import NEIGHBOURS, PLANES, slabs, with_side

CALIBRATION_CASES = 8
_SLICES = 5  # of each plane of a case
_LEAST_AGREEMENT = 0.98  # on single slices; the mean of three planes agrees better


def write_graphs(folder: Path, images: Iterable[Any], cases: int = CALIBRATION_CASES) -> None:
    """Write a float32 and an 8-bit graph beside a run's weights, if its network is a FoldedUNet.

    The 8-bit graph is left out unless it is seen here to find what the network finds.

    Args:
        folder: the run's, or a bundle's.
        images: preprocessed (C, X, Y, Z) training volumes, which set the ranges of the bytes.
        cases: how many of them are used.
    """
    config = Config.read(folder, "inference", {"device": "cpu"})
    if not isinstance(network := config["network_def"], FoldedUNet):
        return
    sequences = config["sequences"]
    load_weights(network, folder, sequences).eval()
    samples = list(_samples(islice(images, cases)))
    graphs = {"float32": float_graph(network, NEIGHBOURS * len(sequences)).SerializeToString()}
    if samples:
        int8 = quantised_graph(network, samples).SerializeToString()
        graphs |= {"int8": int8} if _agrees(int8, network, samples) else {}
    for kind, name in FILES.items():
        if kind in graphs:
            write_bytes(folder / name, graphs[kind])
        else:
            (folder / name).unlink(missing_ok=True)
    index = {
        "weights_sha256": file_digest(folder / WEIGHTS),
        "network_sha256": network_digest(network),
        "sequences": sequences,
        "features": config["features"],
        **{kind: hashlib.sha256(content).hexdigest() for kind, content in graphs.items()},
    }
    write_record(folder / INDEX, index)


def _samples(images: Iterable[Any]) -> Iterator[np.ndarray]:
    """Yield whole slices in each plane. One of each lacks sequences, as users' cases may."""
    rng = np.random.default_rng(0)
    for image in images:
        voxels = torch.as_tensor(image).float().numpy(force=True)
        whole = tuple(slice(0, max(math.ceil(side / 16), 2) * 16) for side in voxels.shape[1:])
        for axis in PLANES.values():
            step = max(voxels.shape[axis + 1] // (_SLICES + 1), 1)
            box = with_side(whole, axis, slice(step, _SLICES * step + 1))
            sample = slabs(voxels, box, axis, step)
            absent = rng.permutation(len(voxels))[: rng.integers(len(voxels))]
            sample[rng.integers(_SLICES)].reshape(len(voxels), -1)[absent] = 0
            yield sample


@torch.no_grad()
def _agrees(content: bytes, network: FoldedUNet, samples: Sequence[np.ndarray]) -> bool:
    if not (graph := open_graph({"int8": content}.get, "auto")):
        log.info("This CPU can't check an 8-bit network, so the run segments in float32.")
        return False
    shared = total = 0
    for sample in samples:
        exact, rounded = network(torch.from_numpy(sample)).numpy() > 0, graph(sample) > 0
        shared += int(np.sum(exact & rounded))
        total += int(exact.sum() + rounded.sum())
    if not (agrees := total > 0 and 2 * shared >= _LEAST_AGREEMENT * total):
        log.info("In 8 bits this network gives other masks, so the run segments in float32.")
    log.debug("8 bits agree with float32 at a Dice of %.4f.", 2 * shared / max(total, 1))
    return agrees
