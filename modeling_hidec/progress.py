"""Messages and progress bars. All go to standard error."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tqdm import tqdm

LOG_SECONDS = 15
"""The least time between two lines of progress when standard error is not a terminal."""
Item = TypeVar("Item")


class _LogLines:
    """A log file cannot redraw a bar, so it gets a line per update."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Progress:
    quiet: bool = False

    def say(self, message: str) -> None:
        """Print a line above any bar. An empty message prints nothing."""
        if message and not self.quiet:
            tqdm.write(message, file=sys.stderr)

    def bar(self, title: str, total: int | None, unit: str, done: int = 0) -> tqdm:
        """A bar with the time remaining."""
        style: dict[str, Any] = {"leave": False, "smoothing": 0, "delay": 0}  # Whatever TQDM_DELAY says.
        if not sys.stderr.isatty():
            style["file"] = _LogLines()
            style["delay"] = LOG_SECONDS
            style["mininterval"] = LOG_SECONDS
            style["maxinterval"] = 4 * LOG_SECONDS
        return tqdm(desc=title, total=total, unit=unit, initial=done, disable=self.quiet, **style)

    def in_parts(self, title: str, items: Sequence[Item], size: int, unit: str = "text") -> Iterator[list[Item]]:
        """The items, `size` at a time, under a bar."""
        with self.bar(title, len(items), unit) as bar:
            for start in range(0, len(items), size):
                part = list(items[start : start + size])
                yield part
                bar.update(len(part))
