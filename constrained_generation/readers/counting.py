"""Refuses a taxonomy with too many nodes before any is built, which would take gigabytes.

Distinct lines of paths, or distinct cells of one column, cannot be the same node. Their number is a lower bound, so
`Nodes` still checks the files that pass.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from constrained_generation.files.grid import Dialect, Row
from constrained_generation.files.headers import level_of
from constrained_generation.files.limits import MAX_CELL, MAX_NODES, check_limit
from constrained_generation.readers.roles import role_of

_BLOCK = 2**15
"""Characters that are split into lines at once."""
_COMMENT = re.compile(r"^#.*", re.MULTILINE)
_NODE_ROLES = ("id", "child", "path", "name")


def has_many_lines(text: str) -> bool:
    """Only such a text is worth counting."""
    return len(text) > MAX_NODES and text.count("\n") >= MAX_NODES


def check_line_count(text: str) -> None:
    """For a form with one node a line."""
    _check_distinct(_stream_lines(text))


def check_row_count(text: str, dialect: Dialect, sample: Sequence[Row], header: Sequence[str] | None) -> None:
    """For a table. Of the columns that name nodes, the one that varies most in the `sample` of its rows is counted."""
    if header is None:
        columns = list(range(max((len(cells) for _, cells in sample), default=0)))
    else:
        columns = [at for at, name in enumerate(header) if role_of(name) in _NODE_ROLES or level_of(name) is not None]
    if not columns:
        return
    column = max(columns, key=lambda at: len({cells[at] for _, cells in sample if at < len(cells)}))
    lines = islice(_stream_lines(text), sample[0][0] - 1, None)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    rows = csv.reader(
        lines,
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    try:
        _check_distinct(cells[column] for cells in rows if column < len(cells))
    except csv.Error:
        return  # The table's reader names the line.


def _check_distinct(texts: Iterator[str]) -> None:
    """Only hashes are kept, and the count ends soon after the limit."""
    hashes = map(hash, filter(None, map(str.strip, texts)))
    seen = np.empty(0, np.int64)
    while True:
        wanted = max(MAX_NODES + 1 - len(seen), MAX_NODES // 10)  # Not too few, as each round sorts all again.
        more = np.fromiter(islice(hashes, wanted), np.int64)
        if not len(more):
            return
        seen = np.concatenate([seen, more])
        seen.sort()
        seen = seen[np.append(True, seen[1:] != seen[:-1])]
        check_limit(len(seen), MAX_NODES, "the number of nodes")


def _stream_lines(text: str) -> Iterator[str]:
    """The lines, with those blank that may be comments."""
    blocks = (_COMMENT.sub("", block) if "#" in block else block for block in _blocks(text))
    return chain.from_iterable(block.split("\n") for block in blocks)


def _blocks(text: str) -> Iterator[str]:
    """The text in parts, cut at line ends."""
    start = 0
    while (end := text.find("\n", start + _BLOCK)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]
