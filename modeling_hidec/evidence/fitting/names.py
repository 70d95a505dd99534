"""What the lexicon takes from the labels' own words."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from constrained_generation.arrays import Tokens
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.fitting.weights import BagOf, Weights
from modeling_hidec.evidence.lexicon import CONSTANT, NAMES, feature_keys

MOST_NAMES_PER_FEATURE = 64


def label_text(taxonomy: Taxonomy, node: int) -> str:
    """All the words that the taxonomy has for a node."""
    parts = [taxonomy.names[node], *taxonomy.synonyms[node], taxonomy.descriptions[node]]
    return ". ".join(filter(None, parts))


def label_entries(taxonomy: Taxonomy, nodes: Iterable[int]) -> tuple[list[str], list[list[int]]]:
    """Texts that stand for these nodes, and the label of each: a name with its description, and each synonym alone.

    A name that several nodes have, such as "Other", is followed by its parent's.
    """
    uses = Counter(map(str.casefold, taxonomy.names))
    texts = []
    labels = []
    for node in nodes:
        name = taxonomy.names[node]
        spelt = ", ".join(dict.fromkeys(taxonomy.path(node)[:-3:-1])) if uses[name.casefold()] > 1 else name
        own = [". ".join(filter(None, [spelt, taxonomy.descriptions[node]]))]
        own += [synonym for synonym in taxonomy.synonyms[node] if synonym != name]
        texts += own
        labels += [[node]] * len(own)
    return texts, labels


def name_index(names: Sequence[Tokens], bag_of: BagOf) -> Weights:
    bag = bag_of(names)
    weights = Weights(feature_keys(NAMES, bag.features), bag.item_rows().astype(np.int32), bag.values, bag.values)
    return weights.take(bag.features != CONSTANT).strongest(MOST_NAMES_PER_FEATURE)
