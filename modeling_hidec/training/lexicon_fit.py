"""Gives a trained model its lexical channel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Floats, Ints, Tokens
from constrained_generation.errors import HidecError
from modeling_hidec.evidence.fitting.names import label_text, name_index
from modeling_hidec.evidence.fitting.per_parent import LexicalData, fit_per_parent
from modeling_hidec.evidence.fitting.private_pairs import LEAST_TEXTS, without_private_pairs
from modeling_hidec.evidence.fitting.regression import bounded, fit_regression
from modeling_hidec.evidence.fitting.weights import (
    PARENTS,
    REGRESSION,
    BagOf,
    added_up,
    join_weights,
    most_important,
    weights_of,
)
from modeling_hidec.evidence.lexicon import LABELS, MOST_TOKENS, Lexicon, to_units
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled

MOST_WEIGHTS = 3_000_000
"""Of the linear classifiers."""
MOST_CHILDREN_PER_FEATURE = 256
"""Under a very wide parent, a common word would otherwise have a weight for nearly every child."""
NAME_TOKENS = 128
LEAST_DOCUMENTS = 100
"""Document frequencies are taken over at least this many, so that tokens stay rare in little data."""


class EarlierLexicon(NamedTuple):
    """That of a model whose training is continued."""

    lexicon: Lexicon
    rows: int


def add_lexicon(
    model: HierarchicalClassifier,
    corpus: Corpus,
    distinct: Sequence[Tokens],
    progress: Progress,
    earlier: EarlierLexicon | None = None,
) -> None:
    """Fit the channel to `corpus` and to the labels' names.

    Args:
        distinct: The corpus's texts without their copies. Only token pairs that several of them share are stored.
        earlier: Its classifiers are averaged with the new ones, by their rows. The two regressions add up, so that
            a few corrections count in full.
    """
    data = lexical_data(model, corpus)
    idf = earlier.lexicon.idf if earlier else idf_of(model, data.texts, data.names)
    bag_of = BagOf(idf, model.config.lexical_fading)
    linear = most_important(fit_per_parent(data, bag_of, progress), MOST_WEIGHTS)
    regresses = earlier is not None or has_regression(model)  # A correction needs it to outweigh many rows.
    regression = fit_regression(data.texts if regresses else [], data.labels, bag_of, progress, data.weights)
    rows = len(corpus)
    if earlier:
        rows += earlier.rows
        share = len(corpus) / rows
        averaged = added_up([linear.scaled(share), weights_of(earlier.lexicon, PARENTS).scaled(1 - share)])
        linear = most_important([averaged], MOST_WEIGHTS)
        regression = bounded([regression, weights_of(earlier.lexicon, REGRESSION)])

    names = [name_index(data.names, bag_of)] if indexes_names(model) else []
    lexicon = join_weights(idf, [linear.strongest(MOST_CHILDREN_PER_FEATURE), regression, *names])
    if earlier:
        model.set_lexicon(without_private_pairs(lexicon, distinct, data.names, earlier.lexicon), rows)
    else:
        model.set_lexicon(without_private_pairs(lexicon, distinct, data.names), rows, pair_texts=LEAST_TEXTS)


def has_regression(model: HierarchicalClassifier) -> bool:
    """On single paths, prototypes do its work."""
    return not (model.config.single_path and model.config.uses_prototypes)


def indexes_names(model: HierarchicalClassifier) -> bool:
    """On single paths, letters or the prototypes of static vectors already match a text's words with the names."""
    config = model.config
    return not (config.single_path and (config.is_static or config.matches_letters))


def lexical_data(model: HierarchicalClassifier, corpus: Corpus, named: Ints | None = None) -> LexicalData:
    """Only the `named` nodes get their names' tokens. By default all do."""
    taxonomy = model.taxonomy
    nodes = range(len(taxonomy)) if named is None else named.tolist()
    tokenized = Corpus(model, Labelled([label_text(taxonomy, node) for node in nodes], []), read_tokens=NAME_TOKENS)
    names = [np.zeros(0, np.int32)] * len(taxonomy)
    for node, tokens in zip(nodes, tokenized.rows(), strict=True):
        names[node] = tokens
    return LexicalData(taxonomy, corpus.rows(), corpus.labels, names, corpus.weights)


def idf_of(model: HierarchicalClassifier, texts: Sequence[Tokens], names: Sequence[Tokens]) -> Ints:
    """From a token's share of the rows or of the names, whichever is larger. Special tokens get 0."""
    vocabulary = len(model.tokenizer)
    if vocabulary > MOST_TOKENS or len(model.taxonomy) >= LABELS:
        raise HidecError("The TF-IDF model cannot hold so many words and labels. Add --config lexical_tokens=0.")
    shares = np.maximum(_document_shares(texts, vocabulary), _document_shares(names, vocabulary))
    least_share = 1 / max(len(texts) + len(names), LEAST_DOCUMENTS)
    idf = 1 - np.log(shares.clip(least_share, 1))
    idf[model.tokenizer.all_special_ids + model.tokenize([""])[0]] = 0
    return to_units(idf)


def _document_shares(texts: Sequence[Tokens], vocabulary: int) -> Floats:
    shares = np.zeros(vocabulary)
    for ids in texts:
        shares[ids] += 1 / max(len(texts), LEAST_DOCUMENTS)  # A token that repeats counts once.
    return shares
