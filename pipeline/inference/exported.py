"""An ONNX file from `glioseg export`, used as a model.

Its metadata hold settings but never a config, so opening one runs no code of its author's.
"""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glioseg.pipeline.files import require_known_format
from glioseg.pipeline.inference.graphs import Graph, open_graph
from glioseg.pipeline.inference.origin import Origin
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.runtime import open_session

RECORD_KEY, INT8_KEY = "glioseg", "glioseg_int8_graph"  # of the file's metadata


@dataclass(frozen=True)
class Exported:
    """A file's graphs, and what it says of the model that they come from.

    Attributes:
        bundle: the shipped bundle whose steps surround the network.
        settings: those of that bundle's inference.json which belong to this model.
        contents: the `float32` graph, and the `int8` one if there is one.
    """

    bundle: str
    settings: dict[str, Any]
    origin: Origin = field(repr=False)
    contents: dict[str, bytes] = field(repr=False)

    def graph(self, precision: str, threads: int | None = None) -> Graph:
        """Return the graph for a `precision` setting."""
        graph = open_graph(self.contents.get, precision, threads)
        assert graph is not None
        return graph


def read_exported(path: Path) -> Exported:
    """Read an ONNX file, and refuse one that does not say how to make a mask with it."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    contents = {"float32": path.read_bytes()}
    try:
        metadata = open_session(contents["float32"], 1).get_modelmeta().custom_metadata_map
    except Exception:  # ONNX Runtime's errors have no base class of their own
        raise InputError(f"{path} is no ONNX file, or is corrupt. Copy it again.") from None
    if RECORD_KEY not in metadata:
        raise InputError(
            f"{path} does not say how its input is prepared. Write it again with `glioseg export`."
        )
    record = json.loads(metadata[RECORD_KEY])
    require_known_format(record, path)
    if record["own_parts"]:
        raise InputError(
            f"{path} is from a model with its own {', '.join(record['own_parts'])}, which an ONNX "
            "file can't hold. Unpack the zip that was exported with it, and use that folder."
        )
    if INT8_KEY in metadata:
        contents["int8"] = base64.b64decode(metadata[INT8_KEY])
    return Exported(record["bundle"], record["settings"], record["origin"], contents)
