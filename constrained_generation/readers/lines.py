"""The numbered lines of a taxonomy file, and its comments."""

import io
from collections.abc import Iterator

from constrained_generation.files.limits import MAX_CELL, check_limit

_BLOCK = 2**15
"""Characters that are split into lines at once."""

Line = tuple[int, str]
"""(The line's number, its text). A plain pair, as there are millions."""


def filled_lines(text: str) -> list[Line]:
    """The lines that are not blank. They keep their indentation, but lose the NULs that pad some exports."""
    lines = [line.strip("\0") for line in text.split("\n")]
    longest = max(lines, key=len)
    check_limit(len(longest), MAX_CELL, f"line {lines.index(longest) + 1}: its length")
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def stream_lines(text: str) -> Iterator[str]:
    """The lines with their ends, never all in memory at once."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield from io.StringIO(text[start:end], newline="\n")
        start = end


def is_comment(line: str) -> bool:
    """`# Note` and `#version: 2` are comments, while `#1 sellers` is a name."""
    if not line.startswith("#"):
        return False
    is_setting = ":" in line and ">" not in line
    return is_setting or not line[1:2].isalnum()


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
