"""Messages and progress bars. All go to standard error."""

import sys
from dataclasses import dataclass

from tqdm import tqdm

LOG_SECONDS = 15


class _Lines:
    """A log file cannot redraw a bar, so it gets a line per update."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Progress:
    quiet: bool = False

    def say(self, message: str) -> None:
        if message and not self.quiet:
            tqdm.write(message, file=sys.stderr)

    def bar(self, title: str, total: int | None, unit: str, done: int = 0) -> tqdm:
        """A bar with the time remaining."""
        in_log = {"file": _Lines(), "delay": LOG_SECONDS, "mininterval": LOG_SECONDS, "maxinterval": 4 * LOG_SECONDS}
        style = {} if sys.stderr.isatty() else in_log
        return tqdm(
            desc=title, total=total, unit=unit, initial=done, disable=self.quiet, leave=False, smoothing=0, **style
        )
