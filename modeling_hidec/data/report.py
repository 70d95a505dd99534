"""How a source of labelled rows was read, as data and in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from constrained_generation.files.messages import quoted, some
from constrained_generation.files.readings import Reading
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.text import readable
from modeling_hidec.data.label_cells import LabelColumns

SHOWN_ROWS = 5
_SHOWN_CHARACTERS = 100


@dataclass(frozen=True)
class Report:
    name: str
    format: str
    header: str
    """Where the header is, unless that goes without saying."""
    text_columns: list[str]
    label_columns: LabelColumns
    unused_columns: list[str]
    reading: Reading
    """Its options spell the columns out."""
    alternatives: list[Reading]
    """The other columns that could hold labels. They are judged from a sample of the rows."""
    left_out: Counter[str] = field(default_factory=Counter)
    """The number of rows that were left out for each reason."""
    remarks: Counter[str] = field(default_factory=Counter)
    """The number of kept rows with each remark."""
    broken: list[str] = field(default_factory=list)
    """Where each broken row is that was left out, and what is wrong with it."""

    def note(self) -> str:
        columns = f"texts from {quoted(self.text_columns, 20)}; labels from {self.label_columns.describe()}"
        details = {
            "Columns left out": quoted(self.unused_columns, 20),
            "Rows left out": _counted(self.left_out),
            "The broken rows": some(self.broken, 10),
            **{f"Rows {remark}": f"{count:,}" for remark, count in self.remarks.items()},
        }
        sentences = [f"{title}: {detail}." for title, detail in details.items() if detail]
        return " ".join(filter(None, [f"{self.name} ({self.format}): {columns}.", self.header, *sentences]))

    def lines(self) -> Iterator[str]:
        yield line("Source", self.name)
        yield line("Format", self.format)
        if self.header:
            yield line("Header", self.header)
        yield line("Texts", quoted(self.text_columns, 20))
        yield line("Labels", self.label_columns.describe())
        yield line("Columns left out", quoted(self.unused_columns, len(self.unused_columns)) or "none")
        if others := [other.options["label_column"] for other in self.alternatives]:
            yield line("Other labels", f"{quoted(others)}; to read one of these, give --label-column")
        yield line("Rows left out", _counted(self.left_out) or "none")
        for row in self.broken:
            yield line("Broken", row)
        for remark, count in self.remarks.items():
            yield line("Rows", f"{count:,} {remark}")


def line(title: str, value: str) -> str:
    return f"{title:<18}{_printable(value)}"


def example_lines(text: str, nodes: Sequence[int], taxonomy: Taxonomy) -> Iterator[str]:
    yield _shortened(text, _SHOWN_CHARACTERS)
    for label in [join_path(taxonomy.path(node)) for node in nodes] or ["(no label)"]:
        yield f"  -> {_printable(label)}"


def outcome(texts: Sequence[str], rows: Sequence[Sequence[int]], taxonomy: Taxonomy) -> str:
    """A line of what a reading gives."""
    used = {node for nodes in rows for node in nodes}
    text, nodes = next((pair for pair in zip(texts, rows, strict=True) if all(pair)), (texts[0], rows[0]))
    labels = quoted([join_path(taxonomy.path(node)) for node in nodes], 3) or "no label"
    counts = [f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in ((len(rows), "row"), (len(used), "label"))]
    return f"{' with '.join(counts)}, such as {labels} for {_shortened(text, 60)!r}"


def _counted(reasons: Counter[str]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in reasons.items())


def _shortened(text: str, most: int) -> str:
    shown = _printable(readable(text)[: most + 1].replace("\n", " / ")) or "(no text)"
    return shown if len(shown) <= most else shown[: most - 3] + "..."


def _printable(text: str) -> str:
    """A control character would be obeyed by the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
