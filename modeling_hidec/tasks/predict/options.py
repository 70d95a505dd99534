"""The options of like cases and of a fallback. The command line reads them without importing anything heavy."""

from collections.abc import Sequence
from dataclasses import dataclass

from constrained_generation.errors import HidecError
from constrained_generation.options import check_values, option


@dataclass(frozen=True)
class SimilarOptions:
    similar: int | None = option(None, "add this many of the nearest rows of --examples to each answer", least=1)
    examples: str | Sequence[str] | None = option(None, "a table of texts and labels, or a filled sheet; repeatable")
    examples_label_column: str | None = option(None, "the column with the examples' labels (default: detected)")

    def __post_init__(self) -> None:
        check_values(self)
        if (self.similar is None) != (self.examples is None):
            raise HidecError("Give both --similar K and --examples FILE, the labelled rows to compare with.")


@dataclass(frozen=True)
class FallbackOptions:
    fallback: str | None = option(None, "a slower model with the same taxonomy, for the rows that MODEL is unsure of")
    fallback_below: float | None = option(
        None, "send it the rows below this confidence (default: as many as stay within half a point of it)", least=0
    )

    def __post_init__(self) -> None:
        check_values(self)
        if self.fallback_below is not None and self.fallback is None:
            raise HidecError("--fallback-below is for a --fallback model. Give one.")
