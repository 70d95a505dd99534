"""The options of `predict` beyond the model's own. The command line reads them without importing anything heavy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import check_values, option


class FindingsError(HidecError):
    """Raised under `strict`, after the output and the summary are written. `findings` is as in the summary."""

    def __init__(self, findings: list[dict[str, Any]]) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        return f"The run has findings: {', '.join(own['kind'] for own in self.findings)}. Its output is written."


@dataclass(frozen=True)
class BatchOptions:
    into: str | None = option(None, "fill the blank cells of this column of the input, and add no columns")
    summary: str | None = option(None, "a JSON file for the counts, the labels' shares and the findings", value="FILE")
    against: str | None = option(None, "an earlier summary to compare with", value="FILE")
    strict: bool = option(False, "exit with status 3 if there is a finding; the output is still written")


@dataclass(frozen=True)
class SimilarOptions:
    similar: int | None = option(None, "add this many of the nearest rows of --examples to each answer", least=1)
    examples: str | Sequence[str] | None = option(None, "labelled rows, or a filled sheet; repeatable", value="FILE")
    examples_label_column: str | None = option(None, "the column with the examples' labels (default: detected)")

    def __post_init__(self) -> None:
        check_values(self)
        if (self.similar is None) != (self.examples is None):
            raise HidecError("Give both --similar K and --examples FILE, the labelled rows to compare with.")


@dataclass(frozen=True)
class FallbackOptions:
    fallback: str | None = option(None, "a slower model, for the rows that MODEL is unsure of", value="SLOW")
    fallback_below: float | None = option(
        None, "send it the rows below this confidence (default: as many as stay within half a point of it)", least=0
    )

    def __post_init__(self) -> None:
        check_values(self)
        if self.fallback_below is not None and self.fallback is None:
            raise HidecError("--fallback-below is for a --fallback model. Give one.")
