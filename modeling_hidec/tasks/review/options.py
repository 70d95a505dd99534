"""The options of `review`. The command line reads them without importing anything heavy."""

from collections.abc import Sequence
from dataclasses import dataclass

from constrained_generation.errors import HidecError
from constrained_generation.options import check_values, option


@dataclass(frozen=True)
class ReviewOptions:
    rows: int = option(200, "how many rows the sheet has", least=1)
    random: int = option(0, "how many of them are drawn at random; --automate needs these", least=0)
    top_k: int = option(3, "how many suggestions a row has", least=1)
    examples: str | Sequence[str] | None = option(
        None, "rows that are already labelled, such as an earlier sheet, to leave out; repeatable", value="FILE"
    )
    examples_label_column: str | None = option(None, "the column with the examples' labels (default: detected)")
    similar: int = option(0, "add this many of the nearest rows of --examples to each row", least=0)
    pool: int = option(10_000, "pick among a random sample of this many rows of a larger file", least=1)
    seed: int = option(0, "the seed of the random sample", least=0)
    llm: str | None = option(None, "an OpenAI-compatible API that is sent the picked texts, to label them", value="URL")
    llm_model: str | None = option(None, "the language model's name there; key: HIDEC_LLM_KEY, or OPENAI_API_KEY")

    def __post_init__(self) -> None:
        check_values(self)
        if self.random > self.rows:
            raise HidecError(f"--random counts towards --rows, so it cannot be more than {self.rows}.")
        if (self.llm is None) != (self.llm_model is None):
            raise HidecError("Give both --llm URL and --llm-model NAME, the language model's name at that address.")
        if self.similar and self.examples is None:
            raise HidecError("--similar needs --examples FILE, the labelled rows to compare with.")
