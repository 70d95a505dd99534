"""What a user may say about a publication."""

from dataclasses import dataclass

from ..options import option


@dataclass(frozen=True)
class CardOptions:
    """A card states these only when they are given."""

    license: str | None = option(None, "the licence for the card, such as mit or cc-by-4.0")
    text_language: str | None = option(None, "the texts' language for the card, such as en; several as en,de")


@dataclass(frozen=True)
class HubOptions:
    private: bool = option(False, "keep the repository private")
    revision: str | None = option(None, "the branch to push to, which is created if need be")
    replace_card: bool = option(False, "replace a card that was edited on the Hub")
