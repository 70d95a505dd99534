"""What was understood of one source of labelled rows."""

from collections import Counter
from dataclasses import dataclass, field

from constrained_generation.files.messages import quoted
from modeling_hidec.data.label_cells import LabelColumns


@dataclass(frozen=True)
class Reading:
    name: str
    format: str
    text_columns: list[str]
    label_columns: LabelColumns
    unused_columns: list[str]
    left_out: Counter[str] = field(default_factory=Counter)
    """The number of rows that were left out for each reason."""
    remarks: Counter[str] = field(default_factory=Counter)
    """The number of kept rows with each remark."""

    def note(self) -> str:
        sentences = [
            f"{self.name} ({self.format}): texts from {quoted(self.text_columns, 20)}; "
            f"labels from {self.label_columns.describe()}."
        ]
        if self.unused_columns:
            sentences.append(f"Columns left out: {quoted(self.unused_columns, 20)}.")
        if self.left_out:
            sentences.append(f"Rows left out: {counted(self.left_out)}.")
        sentences += [f"Rows {remark}: {count:,}." for remark, count in self.remarks.items()]
        return " ".join(sentences)


def counted(reasons: Counter[str]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in reasons.items())
