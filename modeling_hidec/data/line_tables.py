"""Tables from files with one text a line."""

from collections.abc import Iterator, Sequence

from constrained_generation.files.messages import warn
from constrained_generation.files.text import join_at_carriage_returns
from modeling_hidec.data.rows import Layout, Record, Table


def line_table(name: str, lines: Iterator[str], sample: Sequence[str]) -> Table:
    """`sample` holds the first of `lines`. A lone CR ends a line only if none of those ends in LF."""
    if any(line.endswith("\n") for line in sample):
        lines = join_at_carriage_returns(lines)
    else:
        lines = _warning_of_line_feed(name, lines)
    return Table.of(name, _records(name, lines), layout=Layout("one text a line"))


def _records(name: str, lines: Iterator[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        yield f"{name}, line {number}", {"text": line.rstrip("\r\n")}


def _warning_of_line_feed(name: str, lines: Iterator[str]) -> Iterator[str]:
    """Pass the lines on, with a warning at the first that ends in LF."""
    for number, line in enumerate(lines, 1):
        yield line
        if line.endswith("\n"):
            warn(
                f"{name}: line {number} ends in a line feed, and those above it in a carriage return. "
                "Both are read as line ends. "
                "If the carriage returns belong to a text, give JSON lines or CSV."
            )
            break
    yield from lines
