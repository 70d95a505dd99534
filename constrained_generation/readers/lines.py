"""The numbered lines of a taxonomy file, and its comments."""

from constrained_generation.files.limits import MAX_CELL, check_limit

Line = tuple[int, str]
"""(The line's number, its text). A plain pair, as there are millions."""


def filled_lines(text: str) -> list[Line]:
    """The lines that are not blank. They keep their indentation, but lose the NULs that pad some exports."""
    lines = [line.strip("\0") for line in text.split("\n")]
    longest = max(lines, key=len)
    check_limit(len(longest), MAX_CELL, f"line {lines.index(longest) + 1}: its length")
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def is_comment(line: str) -> bool:
    """`# Note` and `#version: 2` are comments, while `#1 sellers` is a name."""
    if not line.startswith("#"):
        return False
    is_setting = ":" in line and ">" not in line
    return is_setting or not line[1:2].isalnum()


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
