"""What the lexical channel's two fits share: texts as a sparse matrix, and lists of weights to cut and join."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.sparse import csr_matrix

from constrained_generation.arrays import Floats, Ints, Tokens, offsets_of
from modeling_hidec.evidence.lexicon import CONSTANT, FEATURE_BITS, UNIT, Bag, Lexicon, to_units

Weights = tuple[Ints, Ints, Floats, Floats]
"""Keys, children, weights, and how much each matters."""
BagOf = Callable[[Sequence[Tokens]], Bag]


def matrix_of(texts: Sequence[Tokens], bag_of: BagOf) -> tuple[Ints, csr_matrix, Floats]:
    """The features in use, of which `CONSTANT` is the last; the rows over these; and the root of each one's rows."""
    bags = [bag_of(texts[start : start + 2048]) for start in range(0, len(texts), 2048)]
    features = np.unique(np.concatenate([np.unique(bag.features) for bag in bags]))
    columns = np.concatenate([features.searchsorted(bag.features).astype(np.int32) for bag in bags])
    offsets = offsets_of(np.concatenate([np.diff(bag.offsets) for bag in bags])).astype(np.int32)
    values = np.concatenate([bag.values for bag in bags])
    return features, csr_matrix((values, columns, offsets), (len(texts), len(features))), np.sqrt(np.bincount(columns))


def weights_of(lexicon: Lexicon, parents: range, factor: float = 1.0) -> Weights:
    own = slice(*lexicon.keys.searchsorted([parents.start << FEATURE_BITS, parents.stop << FEATURE_BITS]))
    weights = factor * lexicon.weights[own] / UNIT
    return lexicon.keys[own], lexicon.targets[own], weights, 2 * np.abs(weights)


def added_up(parts: Iterable[Weights]) -> Weights:
    """Sorted, with one weight for each place."""
    keys, children, weights, use = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((children, keys))
    keys, children = keys[order], children[order]
    firsts = ((np.diff(keys, prepend=-1) != 0) | (np.diff(children, prepend=-1) != 0)).nonzero()[0]
    weights, use = (np.add.reduceat(own[order], firsts) if len(firsts) else own for own in (weights, use))
    return keys[firsts], children[firsts], weights, use


def join_weights(rarities: Ints, parts: Iterable[Weights]) -> Lexicon:
    keys, children, weights, _ = added_up(parts)
    return Lexicon(rarities, keys, children.astype(np.int32), to_units(weights))


def most_useful(parts: Iterable[Weights], count: int) -> Weights:
    """At most `count` weights, and never more than twice as many in memory besides one part."""

    def pruned(held: list[Weights]) -> Weights:
        keys, children, weights, use = map(np.concatenate, zip(*held, strict=True))
        use[keys & CONSTANT == CONSTANT] = np.inf
        kept = np.argpartition(-use, count)[:count] if len(use) > count else slice(None)
        return keys[kept], children[kept], weights[kept], use[kept]

    held: list[Weights] = [(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0), np.zeros(0))]
    size = 0
    for part in parts:
        held.append(part)
        size += len(part[0])
        if size > count:
            held, size = [pruned(held)], 0
    return pruned(held)
