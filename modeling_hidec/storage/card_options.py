"""What a user may say for a model's or a data set's card."""

import difflib
import re
from dataclasses import dataclass

from constrained_generation.errors import HidecError
from constrained_generation.options import option

SPECIAL_LANGUAGES = ("code", "multilingual")
"""The Hub takes these besides the codes of ISO 639."""
_LICENSES = """
    afl-3.0 agpl-3.0 apache-2.0 apple-amlr apple-ascl artistic-2.0 bigcode-openrail-m bigscience-bloom-rail-1.0
    bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5
    cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0
    cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0
    cdla-permissive-2.0 cdla-sharing-1.0 creativeml-openrail-m deepfloyd-if-license ecl-2.0 epl-1.0 epl-2.0 etalab-2.0
    eupl-1.1 eupl-1.2 fair-noncommercial-research-license gemma gfdl gpl gpl-2.0 gpl-3.0 grok2-community h-research
    intel-research isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2 llama3 llama3.1 llama3.2 llama3.3 llama4 lppl-1.3c mit
    mpl-2.0 ms-pl ncsa odbl odc-by ofl-1.1 open-mdw openmdw-1.0 openmdw-1.1 openrail openrail++ osl-3.0 other pddl
    postgresql unknown unlicense wtfpl zlib
"""
LICENSES = frozenset(_LICENSES.split())
"""The identifiers that the Hub accepts in a card."""


@dataclass(frozen=True)
class CardOptions:
    """A card states these only when they are given."""

    license: str | None = option(None, "the licence for the card, such as mit or cc-by-4.0")
    text_language: str | None = option(
        None, "the texts' language for the card, such as en or English; several as en,de"
    )

    def __post_init__(self) -> None:
        if self.license:
            _check_license(self.license)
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


def _check_license(name: str) -> None:
    """The Hub itself would refuse the card only at the push, which may be hours later."""
    if name in LICENSES:
        return
    similar = difflib.get_close_matches(name.lower(), LICENSES, n=1)
    remedy = f"Did you mean {similar[0]}?" if similar else "Give one such as mit, apache-2.0 or cc-by-4.0."
    raise HidecError(
        f"--license {name!r} is not one of the Hub's identifiers. {remedy} "
        "For a licence that is not listed, give other, and put its text in a LICENSE file in the folder."
    )
