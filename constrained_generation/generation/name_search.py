"""Finds the labels whose own words are most like a text's, with no model and no examples."""

import numpy as np

from constrained_generation.labels.taxonomy import Taxonomy

CELLS_AT_ONCE = 2**22


def nearest_names(taxonomy: Taxonomy, texts: list[str], count: int, leaves_only: bool) -> list[list[int]]:
    """Each text's `count` best nodes, by the cosine of TF-IDF vectors of short runs of characters."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # It takes a second to import.

    nodes = taxonomy.is_leaf.nonzero()[0] if leaves_only else np.arange(len(taxonomy))
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, dtype=np.float32)
    by_feature = vectorizer.fit_transform(_words_of(taxonomy, node) for node in nodes.tolist()).T.tocsr()
    step = max(1, CELLS_AT_ONCE // len(nodes))
    nearest = []
    for start in range(0, len(texts), step):
        similarities = (vectorizer.transform(texts[start : start + step]) @ by_feature).toarray()
        best = np.argsort(-similarities, axis=1, kind="stable")[:, :count]
        nearest += nodes[best].tolist()
    return nearest


def _words_of(taxonomy: Taxonomy, node: int) -> str:
    """Its name and its parent's, its synonyms and its description."""
    return " ".join([*taxonomy.path(node)[-2:], *taxonomy.synonyms[node], taxonomy.descriptions[node]])
