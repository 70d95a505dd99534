"""Refuses a taxonomy with too many nodes before any is built, which would take gigabytes.

Distinct lines of paths, or distinct cells of one column, cannot be the same node. Their number is
only a lower bound, so `Nodes` still checks the files that pass.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from constrained_generation.files.delimited import Dialect
from constrained_generation.files.grid import Row
from constrained_generation.files.headers import level_of
from constrained_generation.files.limits import MAX_NODES, check_limit
from constrained_generation.readers.roles import role_of

_BLOCK = 2**15
"""Characters that are split into lines at once."""
_COMMENT = re.compile(r"^#.*", re.MULTILINE)
_NODE_ROLES = ("id", "child", "path", "name")


def has_many_lines(text: str) -> bool:
    """Whether the text has enough lines to break the limit, and so is worth counting."""
    return len(text) > MAX_NODES and text.count("\n") >= MAX_NODES


def check_line_count(text: str) -> None:
    """Count the nodes of a form with one node a line."""
    _check_distinct(_stream_lines(text))


def check_row_count(text: str, dialect: Dialect, sample: Sequence[Row], header: Sequence[str] | None) -> None:
    """Count the nodes of a table. `sample` holds its first rows below the header.

    Of the columns that name nodes, the one that varies most in the sample is counted.
    """
    if header is None:
        width = max((len(cells) for _, cells in sample), default=0)
        columns = list(range(width))
    else:
        columns = [index for index, name in enumerate(header) if _names_nodes(name)]
    if not columns:
        return

    def distinct_in_sample(column: int) -> int:
        return len({cells[column] for _, cells in sample if column < len(cells)})

    column = max(columns, key=distinct_in_sample)
    first_number, _ = sample[0]
    lines = islice(_stream_lines(text), first_number - 1, None)
    rows = dialect.csv_reader(lines, skip_padding=True)
    try:
        _check_distinct(cells[column] for cells in rows if column < len(cells))
    except csv.Error:
        return  # The table's reader will name the faulty line.


def _names_nodes(column: str) -> bool:
    return role_of(column) in _NODE_ROLES or level_of(column) is not None


def _check_distinct(texts: Iterator[str]) -> None:
    """Count the distinct texts that are not blank, by their hashes, until the limit is passed."""
    filled = filter(None, map(str.strip, texts))
    hashes = map(hash, filled)
    distinct = np.empty(0, np.int64)
    while True:
        # Enough to pass the limit, and never only a few, since each round sorts everything again.
        batch_size = max(MAX_NODES + 1 - len(distinct), MAX_NODES // 10)
        batch = np.fromiter(islice(hashes, batch_size), np.int64)
        if not len(batch):
            return
        distinct = np.concatenate([distinct, batch])
        distinct.sort()
        is_first_of_its_value = np.append(True, distinct[1:] != distinct[:-1])
        distinct = distinct[is_first_of_its_value]
        check_limit(len(distinct), MAX_NODES, "the number of nodes")


def _stream_lines(text: str) -> Iterator[str]:
    """The lines, never all in memory at once. A line that may be a comment comes out blank."""
    return chain.from_iterable(map(_lines_of_block, _blocks(text)))


def _lines_of_block(block: str) -> list[str]:
    if "#" in block:
        block = _COMMENT.sub("", block)
    return block.split("\n")


def _blocks(text: str) -> Iterator[str]:
    """The text in parts, cut at line ends."""
    start = 0
    while (end := text.find("\n", start + _BLOCK)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]
