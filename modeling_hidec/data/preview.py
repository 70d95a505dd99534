"""Shows how labelled data is read, before anything is trained on it."""

from collections.abc import Iterator

from constrained_generation.files.messages import quoted
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.text import readable
from modeling_hidec.data.examples import Examples
from modeling_hidec.data.reading import Reading, counted

_SHOWN_ROWS = 5
_SHOWN_CHARACTERS = 100


def preview_lines(examples: Examples, taxonomy: Taxonomy) -> Iterator[str]:
    """The format, the columns used and left out, the counts, and the first rows."""
    rows = examples.resolve(taxonomy).to_lists()
    for reading in examples.readings:
        yield from _reading_lines(reading)
    several = sum(len(nodes) > 1 for nodes in rows)
    used = {node for nodes in rows for node in nodes}
    yield _line("Rows read", f"{len(rows):,}, of which {several:,} with several labels")
    if examples.unchecked:
        yield _line("Random rows", f"{len(examples.unchecked):,} skipped or deleted")
    yield _line("Taxonomy", f"{len(taxonomy):,} nodes, {taxonomy.depth} deep, {len(used):,} used as labels")
    for note in examples.notes:
        yield _line("Detected", note)
    for text, nodes in zip(examples.texts[:_SHOWN_ROWS], rows, strict=False):
        yield ""
        yield _shortened(readable(text)) or "(no text)"
        for label in [join_path(taxonomy.path(node)) for node in nodes] or ["(no label)"]:
            yield f"  -> {_printable(label)}"


def _reading_lines(reading: Reading) -> Iterator[str]:
    yield _line("Source", reading.name)
    yield _line("Format", reading.format)
    yield _line("Texts", quoted(reading.text_columns, 20))
    yield _line("Labels", reading.label_columns.describe())
    yield _line("Columns left out", quoted(reading.unused_columns, len(reading.unused_columns)) or "none")
    yield _line("Rows left out", counted(reading.left_out) or "none")
    for remark, count in reading.remarks.items():
        yield _line("Rows", f"{count:,} {remark}")


def _line(title: str, value: str) -> str:
    return f"{title:<18}{value}"


def _shortened(text: str) -> str:
    line = _printable(text[: _SHOWN_CHARACTERS + 1].replace("\n", " / "))
    return line if len(line) <= _SHOWN_CHARACTERS else line[: _SHOWN_CHARACTERS - 3] + "..."


def _printable(text: str) -> str:
    """A control character would be obeyed by the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
