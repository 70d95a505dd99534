"""What a user may say for a model's or a data set's card."""

from dataclasses import dataclass

from constrained_generation.options import option
from modeling_hidec.checkpoint.licenses import check_license


@dataclass(frozen=True)
class CardOptions:
    """A card states these only when they are given."""

    license: str | None = option(None, "the licence for the card, such as mit or cc-by-4.0")
    text_language: str | None = option(None, "the texts' language for the card, such as en; several as en,de")

    def __post_init__(self) -> None:
        if self.license:
            check_license(self.license)
