"""A trained network as ONNX graphs, which run on a CPU without torch."""

import hashlib
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glioseg.pipeline.files import read_json
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.runtime import open_session

Reader = Callable[[str], bytes | None]

INDEX = Path("models/graphs.json")  # the digests of the graphs, and of what they were made from
FILES = {"float32": Path("models/model.onnx"), "int8": Path("models/model_int8.onnx")}
PRECISIONS = ("auto", "float32")  # the settings that a graph can honour
SELF_TEST = 200  # the 8-bit graph's second output, on a CPU whose sums of bytes don't saturate
_PIXELS_PER_CALL = 2**16  # few enough to stay in the caches


@dataclass(frozen=True)
class Graph:
    """Maps (N, C, H, W) float32 to logits. Several threads may call it at once.

    Attributes:
        precision: float32 or int8.
    """

    session: Any
    precision: str

    @property
    def engine(self) -> str:
        """Return what computes it, for run.json."""
        return f"ONNX Runtime, {self.precision}"

    def __call__(self, image: np.ndarray) -> np.ndarray:
        count = max(_PIXELS_PER_CALL // image[0, 0].size, 1)
        parts = (image[first : first + count] for first in range(0, len(image), count))
        return np.concatenate([self.session.run(["logits"], {"image": p})[0] for p in parts])


def mean_logits(graphs: Sequence[Graph], image: np.ndarray) -> np.ndarray:
    """Return the logits of one graph, or the mean of an ensemble's."""
    return np.mean([graph(image) for graph in graphs], axis=0) if graphs[1:] else graphs[0](image)


def open_graph(read: Reader, precision: str, threads: int | None = None) -> Graph | None:
    """Return the fastest graph that this CPU computes rightly, or None if there is none.

    Args:
        read: gives the content of the `int8` or the `float32` graph, or None if it is missing.
        precision: `auto`, or `float32` to leave 8 bits off.
        threads: how many compute one call.
    """
    if precision == "auto" and has_fast_integers() and (content := read("int8")):
        session = open_session(content, threads)
        blank = np.zeros((1, session.get_inputs()[0].shape[1], 32, 32), np.float32)
        if (session.run(["self_test"], {"image": blank})[0] == SELF_TEST).all():
            return Graph(session, "int8")
    content = read("float32")
    return Graph(open_session(content, threads), "float32") if content else None


def stored_graphs(root: Path, **expected: Any) -> Reader:
    """Return the reader of a bundle's graphs. It never gives one that is stale or damaged.

    Args:
        expected: what their index must hold, such as the digest of the weights in use.
    """
    try:
        index = read_json(root / INDEX)
    except OSError, InputError:
        index = None
    matches = isinstance(index, dict) and all(index.get(k) == v for k, v in expected.items())

    def read(kind: str) -> bytes | None:
        if not matches or not (path := root / FILES[kind]).is_file():
            return None
        content = path.read_bytes()
        return content if hashlib.sha256(content).hexdigest() == index.get(kind) else None

    return read


def has_fast_integers() -> bool:
    """Tell whether this CPU has the vector instructions that make bytes faster than float32."""
    if (path := Path("/proc/cpuinfo")).is_file():
        with path.open() as lines:
            flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
        return not {"avx2", "asimddp"}.isdisjoint(flags.split())
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    is_recent_x86 = not {"AVX2", "X86_V3"}.isdisjoint(simd.get("found", ()))
    return is_recent_x86 or platform.machine().lower() == "arm64"
