"""The part that the inference configs of release 0.1.0 take their `network` from."""

from collections.abc import Sequence
from typing import Any

import glioseg


class Model:
    """Serves programs that parse such a config themselves; glioseg's own jobs upgrade it."""

    def __init__(
        self,
        network_def: Any,
        sequences: Sequence[str],
        device: Any,
        roots: Sequence[str],
        **_: Any,
    ) -> None:
        self.network = glioseg.trained_network(network_def, roots[0], sequences, device, roots[1:])
