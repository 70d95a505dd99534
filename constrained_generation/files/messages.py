"""Parts of the readers' errors and warnings."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from constrained_generation.errors import HidecError

EMPTY_FILE = "the file is empty. Check that it was saved or copied whole."


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def some(items: Collection[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(map(str, islice(items, most)))
    if len(items) > most:
        return f"{shown} and {len(items) - most:,} more"
    return shown


def quoted(texts: Collection[str], most: int = 5) -> str:
    """Like `some`, with each text in quotes and cut to 80 characters."""
    return some([f"{text!r:.80}" for text in texts], most)


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Make the errors that are raised inside begin with `place`, a file or a row."""
    try:
        yield
    except HidecError as error:
        message, *details = error.args
        if not message.startswith((f"{place}, ", f"{place} has ")):
            separator = ", " if message.startswith(("line ", "row ", "item ")) else ": "
            error.args = (f"{place}{separator}{message}", *details)
        raise
