"""Notices texts or label names that the default, English encoder would read badly."""

import re
from collections.abc import Sequence

from constrained_generation.labels.taxonomy import Taxonomy

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH = frozenset(re.findall(r"\w+", "the and of to for with is that my not other or"))
OTHER = frozenset(
    re.findall(
        r"\w+", "und der das ist nicht mit ich les des et est une pour el los y una que che della het een och não"
    )
)
SAMPLE = 2000


def language_hint(texts: Sequence[str], taxonomy: Taxonomy) -> str:
    """What to tell the user, or nothing."""
    if _looks_foreign(texts):
        return f"The texts do not look English, as the default encoder expects. Try --encoder {MULTILINGUAL}."
    if _looks_foreign(taxonomy.names):
        return (
            "The labels' names do not look English, so the default encoder gets little from them. If many labels have "
            f"few examples, try --encoder {MULTILINGUAL}."
        )
    return ""


def _looks_foreign(texts: Sequence[str]) -> bool:
    """Other languages' small words, or words with letters that English lacks, outnumber its own small words."""
    sample = texts[:: 1 + len(texts) // SAMPLE]
    words = [word for text in sample for word in re.findall(r"[^\W\d]+", text[:500].lower())]
    english = sum(word in ENGLISH for word in words)
    other = sum(word in OTHER for word in words)
    accented = sum(not word.isascii() for word in words)
    return other > max(english, 0.01 * len(words)) or accented > max(english, 0.1 * len(words))
