"""What a user may say about a publication."""

from dataclasses import dataclass

from constrained_generation.options import option


@dataclass(frozen=True)
class HubOptions:
    private: bool | None = option(
        None, "create the repository private, as by default, and refuse one that exists as public", opposite="public"
    )
    revision: str | None = option(None, "the branch to push to, which is created if need be")
    replace_card: bool = option(False, "replace a card that was edited on the Hub")
