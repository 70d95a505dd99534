"""What a user may say for a model's or a data set's card."""

import re
from dataclasses import dataclass

from constrained_generation.errors import HidecError
from constrained_generation.options import option
from modeling_hidec.storage.licenses import check_license

SPECIAL_LANGUAGES = ("code", "multilingual")
"""The Hub takes these besides the codes of ISO 639."""


@dataclass(frozen=True)
class CardOptions:
    """A card states these only when they are given."""

    license: str | None = option(None, "the licence for the card, such as mit or cc-by-4.0")
    text_language: str | None = option(
        None, "the texts' language for the card, such as en or English; several as en,de"
    )

    def __post_init__(self) -> None:
        if self.license:
            check_license(self.license)
        if None in language_codes(self.text_language):
            raise HidecError(
                f"--text-language {self.text_language!r} has a language that the Hub does not know. "
                "Give its ISO 639 code, such as en or ja. Put commas between several."
            )


def language_codes(languages: str | None) -> list[str | None]:
    """The Hub's code for each of the languages between commas, or `None` where it has none."""
    return [_language_code(language) for language in languages.split(",")] if languages else []


def _language_code(language: str) -> str | None:
    from iso639 import Lang, is_language  # Here, as its tables would slow the start of every command.

    word = re.sub(r"^(\w{2,3})[-_].*", r"\1", language.strip().lower())  # The Hub takes pt, but not pt-BR.
    if word in SPECIAL_LANGUAGES:
        return word
    for spelling in (word, word.title()):
        if is_language(spelling):
            found = Lang(spelling)
            return found.pt1 or found.pt3 or found.pt2t or None
    return None
