"""Working ahead in threads, with a bound on how much is held."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MAX_WORKERS = 8  # each holds a case in memory


def prefetch[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Future[Result]]:
    """Yield each item's future in order, while up to `workers` later ones are under way."""
    workers = workers or min(os.cpu_count() or 1, _MAX_WORKERS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft()
        while pending:
            yield pending.popleft()
