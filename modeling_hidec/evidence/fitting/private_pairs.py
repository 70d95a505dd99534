"""Keeps a single training text from being read back out of the lexical channel by chaining its token pairs."""

from collections.abc import Sequence

import numpy as np

from constrained_generation.arrays import Ints, Tokens
from modeling_hidec.evidence.lexicon import CONSTANT, Bag, Lexicon, features_of

LEAST_TEXTS = 2
ROWS_AT_ONCE = 2048


def without_private_pairs(
    lexicon: Lexicon, texts: Sequence[Tokens], names: Sequence[Tokens], before: Lexicon | None = None
) -> Lexicon:
    """Drop the weights of each pair that fewer than `LEAST_TEXTS` of the `texts` hold. No two of these may be copies.

    A pair stays if one of the labels' `names` holds it, or if the lexicon that the model had `before` stored it.
    """
    features, places = np.unique(features_of(lexicon.keys), return_inverse=True)
    if not len(features):
        return lexicon
    is_pair = (features >= len(lexicon.idf)) & (features != CONSTANT)
    is_private = is_pair & (_holders(features, texts, lexicon.idf) < LEAST_TEXTS)
    is_private &= _holders(features, names, lexicon.idf) == 0
    if before is not None:
        is_private &= ~np.isin(features, features_of(before.keys))
    kept = ~is_private[places]
    return Lexicon(lexicon.idf, lexicon.keys[kept], lexicon.targets[kept], lexicon.weights[kept])


def _holders(features: Ints, texts: Sequence[Tokens], idf: Ints) -> Ints:
    """How many of the texts hold each of the sorted features."""
    counts = np.zeros(len(features), np.int64)
    for start in range(0, len(texts), ROWS_AT_ONCE):
        held = Bag.of(texts[start : start + ROWS_AT_ONCE], idf).features
        found = features.searchsorted(held).clip(max=len(features) - 1)
        counts += np.bincount(found[features[found] == held], minlength=len(features))
    return counts
