"""Progress bars, shown wherever glioseg's log is."""

import logging
import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("glioseg")


def progress(items: Iterable[Any] | None, total: int, title: str, **options: Any) -> tqdm:
    """Return a bar over the items, which is hidden unless the log shows information."""
    quiet = not log.isEnabledFor(logging.INFO)
    return tqdm(items, title, total, disable=quiet, mininterval=0.5, dynamic_ncols=True, **options)


def show_log() -> None:
    """Send the log to the terminal, between the bars. Only entry points call it."""
    log.handlers = [_BetweenBars()]
    log.propagate = False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)


class _BetweenBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), sys.stderr)
