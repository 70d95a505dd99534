"""Chooses the multilingual encoder for texts or label names that the English one would read badly."""

import re
from collections.abc import Sequence

from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.text import readable
from modeling_hidec.progress import Progress
from modeling_hidec.training.settings import DEFAULT_ENCODER

MULTILINGUAL = "ibm-granite/granite-embedding-107m-multilingual"
ENGLISH = frozenset(re.findall(r"\w+", "the and of to for with is that my not other or"))
OTHER = frozenset(
    re.findall(
        r"\w+", "und der das ist nicht mit ich les des et est une pour el los y una que che della het een och não"
    )
)
SAMPLE = 2000
ROWS_PER_LEAF = 10
"""With this many rows, a label's name hardly counts."""


def default_encoder(texts: Sequence[str], taxonomy: Taxonomy, progress: Progress, labelled: bool = True) -> str:
    names_count = not labelled or len(texts) < ROWS_PER_LEAF * taxonomy.is_leaf.sum()
    if looks_foreign(texts):
        what = "texts"
    elif names_count and looks_foreign(taxonomy.names):
        what = "labels' names"
    else:
        return DEFAULT_ENCODER
    progress.say(f"The {what} do not look English, so a multilingual model reads them (--encoder {MULTILINGUAL}).")
    return MULTILINGUAL


def looks_foreign(texts: Sequence[str]) -> bool:
    """Other languages' small words, or words with letters that English lacks, outnumber its own small words."""
    sample = texts[:: 1 + len(texts) // SAMPLE]
    words = [word for text in sample for word in re.findall(r"[^\W\d]+", readable(text)[:500].lower())]
    english = sum(word in ENGLISH for word in words)
    other = [word for word in words if word in OTHER]
    accented = [word for word in words if not word.isascii()]
    for foreign, least_share in ((other, 0.01), (accented, 0.1)):
        is_more_than_a_name = len(set(foreign)) >= 3 or 3 * len(foreign) >= len(words)  # "Café" or "Los Angeles"
        if is_more_than_a_name and len(foreign) > max(english, least_share * len(words)):
            return True
    return False
