"""Parts of the readers' errors and warnings."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from constrained_generation.errors import HidecError


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def some(items: Collection[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    return ", ".join(map(str, islice(items, most))) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def quoted(texts: Collection[str], most: int = 5) -> str:
    return some([f"{text!r:.80}" for text in texts], most)


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Errors raised inside begin with `place`, a file or a row."""
    try:
        yield
    except HidecError as error:
        message = str(error)
        if message.startswith((f"{place}, ", f"{place} has ")):
            raise
        joint = ", " if message.startswith(("line ", "row ", "item ")) else ": "
        raise HidecError(f"{place}{joint}{message}") from error.__cause__
