"""The one error that means "your input needs fixing", as opposed to a fault in glioseg."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Names the case or file, what was found, and the remedy."""


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise an InputError or OSError itself where MONAI has wrapped it in RuntimeErrors."""
    try:
        yield
    except RuntimeError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, InputError | OSError):
            cause = cause.__cause__
        if cause is None:
            raise
        raise cause from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or lists them all."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(choices)}."
