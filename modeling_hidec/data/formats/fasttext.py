"""fastText's training lines: each word that starts with `__label__` is a label, and the others are the text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from modeling_hidec.data.label_cells import OneLabel
from modeling_hidec.data.rows import Layout, Record, Records, filled_cell

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def has_signature(sample: Sequence[str]) -> bool:
    """The first line has a label, so it is no header, and so have most others."""
    has_label = [bool(_LABEL.search(line)) for line in sample if line.strip()]
    return has_label[:1] == [True] and sum(has_label) * 2 > len(has_label)


def line_table(name: str, lines: Iterable[str]) -> Records:
    layout = Layout("fastText lines", text_columns=["text"], label_columns=["labels"], label_cell=filled_cell)
    return Records.of(name, _records(name, lines), layout=layout)


def _records(name: str, lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        labels = [OneLabel(label) for label in _LABEL.findall(line)]
        yield f"{name}, line {number}", {"text": _LABEL.sub("", line).strip(), "labels": labels}
