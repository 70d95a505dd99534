"""Keeps a single training text from being read back out of the lexical channel by chaining its token pairs."""

from collections.abc import Sequence

import numpy as np

from constrained_generation.arrays import Tokens
from modeling_hidec.evidence.lexicon import CONSTANT, NAMES, Bag, Lexicon, features_of, owners_of

LEAST_TEXTS = 2
ROWS_AT_ONCE = 2048


def without_private_pairs(lexicon: Lexicon, texts: Sequence[Tokens], before: Lexicon | None = None) -> Lexicon:
    """Drop the weights of each pair that fewer than `LEAST_TEXTS` of the `texts` hold. No two of these may be copies.

    A pair stays if a label's name holds it, or if the lexicon that the model had `before` stored it.
    """
    features, places = np.unique(features_of(lexicon.keys), return_inverse=True)
    if not len(features):
        return lexicon
    counts = np.zeros(len(features), np.int64)
    for start in range(0, len(texts), ROWS_AT_ONCE):
        held = Bag.of(texts[start : start + ROWS_AT_ONCE], lexicon.idf).features
        found = features.searchsorted(held).clip(max=len(features) - 1)
        counts += np.bincount(found[features[found] == held], minlength=len(features))

    is_pair = (features >= len(lexicon.idf)) & (features != CONSTANT)
    is_private = is_pair & (counts < LEAST_TEXTS)
    is_private[places[owners_of(lexicon.keys) == NAMES]] = False
    if before is not None:
        is_private &= ~np.isin(features, features_of(before.keys))
    kept = ~is_private[places]
    return Lexicon(lexicon.idf, lexicon.keys[kept], lexicon.targets[kept], lexicon.weights[kept])
