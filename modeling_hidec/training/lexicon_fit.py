"""Fits the lexical channel. Under each parent it has one linear SVM per child, on the rows and label names below it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from constrained_generation.arrays import Bools, Ints, Tokens, offsets_of, ranks
from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.fitting.private_pairs import LEAST_TEXTS, without_private_pairs
from modeling_hidec.evidence.fitting.regression import bounded, fit_regression
from modeling_hidec.evidence.fitting.svm import LongTextSvms, Svms
from modeling_hidec.evidence.fitting.weights import BagOf, Weights, join_weights, matrix_of, most_useful, weights_of
from modeling_hidec.evidence.lexicon import CONSTANT, FEATURE_BITS, LABELS, MOST_TOKENS, NAMES, Bag, Lexicon, to_units
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled

SINGLE_PATH_COST, MULTI_PATH_COST = 3.0, 1.0
"""Rows with several labels often lack some that would fit, so they are fitted less closely."""
LEAST_WEIGHT, MOST_WEIGHTS = 0.02, 3_000_000
"""Beyond this many weights, those that touch the training rows least are dropped."""
MOST_TOKENS_AT_ONCE = 10_000_000
"""A parent with more tokens below it is fitted to a sample of its rows, which bounds the memory."""
NAME_TOKENS, MOST_NAMES_PER_FEATURE = 128, 64
LEAST_NAME_SHARE = 0.2
LONG_TOKENS = 32
"""Data in which most texts have this many gets `LongTextSvms`."""
PARENTS, REGRESSION = range(LABELS), range(LABELS, NAMES)


def add_lexicon(
    model: HierarchicalClassifier,
    corpus: Corpus,
    distinct: Sequence[Tokens],
    progress: Progress,
    before: tuple[Lexicon, int] | None = None,
) -> None:
    """Fit the channel to `corpus` and to the names.

    Args:
        distinct: The corpus's texts without their copies. Only token pairs that several of them share are stored.
        before: An earlier lexicon with its number of rows, to average with.
    """
    texts, labels = with_names(model, corpus)
    rarities = before[0].rarities if before else rarities_of(model, texts)
    bag_of = partial(Bag.of, rarities=rarities, fading=model.config.lexical_fading)
    rows = len(corpus) + (before[1] if before else 0)
    share = len(corpus) / rows if before else 1

    def blended(new: Weights, parents: range) -> list[Weights]:
        keys, children, weights, use = new
        return [
            (keys, children, share * weights, use),
            *([weights_of(before[0], parents, 1 - share)] if before else []),
        ]

    linear = most_useful(fit_weights(model, texts, labels, bag_of, progress), MOST_WEIGHTS)
    regression = bounded(fit_regression(texts[: len(corpus)], corpus.labels, bag_of, progress))
    parts = [most_useful(blended(linear, PARENTS), MOST_WEIGHTS), bounded(blended(regression, REGRESSION))]
    lexicon = join_weights(rarities, [*parts, name_index(texts[len(corpus) :], bag_of)])
    model.set_lexicon(without_private_pairs(lexicon, distinct, before[0] if before else None), rows)
    if not before:
        model.config.lexical_pair_texts = LEAST_TEXTS


def name_index(names: Sequence[Tokens], bag_of: BagOf) -> Weights:
    """A feature that many names share stays only in those where it weighs most, which bounds a text's work."""
    bag = bag_of(names)
    nodes = np.repeat(np.arange(len(names), dtype=np.int32), np.diff(bag.offsets))
    kept = (bag.features != CONSTANT) & (ranks(bag.features, bag.values) < MOST_NAMES_PER_FEATURE)
    return (NAMES << FEATURE_BITS) | bag.features[kept], nodes[kept], bag.values[kept], bag.values[kept]


def with_names(model: HierarchicalClassifier, corpus: Corpus) -> tuple[list[Tokens], NodeSets]:
    """The corpus's rows, and one more for each node."""
    taxonomy = model.taxonomy
    texts = [spell(taxonomy, node) for node in range(len(taxonomy))]
    names = Corpus(model, Labelled(texts, []), NAME_TOKENS)
    labels = NodeSets.from_lists([*corpus.labels, *([node] for node in range(len(taxonomy)))])
    return [part.row(row) for part in (corpus, names) for row in range(len(part))], labels


def spell(taxonomy: Taxonomy, node: int) -> str:
    """All the words that the taxonomy has for a node."""
    return ". ".join(filter(None, [taxonomy.names[node], *taxonomy.synonyms[node], taxonomy.descriptions[node]]))


def rarities_of(model: HierarchicalClassifier, texts: Sequence[Tokens]) -> Ints:
    """From a token's share of the rows or of the names, which are the last of `texts`, whichever is larger."""
    if len(model.tokenizer) > MOST_TOKENS or len(model.taxonomy) >= LABELS:
        raise HidecError("The vocabulary or taxonomy is too large for the lexical channel: --config lexical_tokens=0.")
    rates, rows = np.full((2, len(model.tokenizer)), 0.0), len(texts) - len(model.taxonomy)
    for own, part in zip(rates, (texts[:rows], texts[rows:]), strict=True):
        for ids in part:
            own[ids] += 1 / max(len(part), 100)
    rarities = 1 - np.log(np.maximum(rates.max(0), 1 / max(len(texts), 100)).clip(max=1))
    rarities[model.tokenizer.all_special_ids + model.tokenize([""])[0]] = 0
    return to_units(rarities)


def fit_weights(
    model: HierarchicalClassifier,
    texts: Sequence[Tokens],
    labels: NodeSets,
    bag_of: BagOf,
    progress: Progress,
    wanted: tuple[Bools, Bools] | None = None,
) -> Iterator[Weights]:
    """The last of `texts` are the nodes' names. `wanted` picks some nodes as children, and some nodes' `[END]`."""
    taxonomy, cost = model.taxonomy, SINGLE_PATH_COST if model.config.single_path else MULTI_PATH_COST
    as_child, as_end = wanted or (np.ones(taxonomy.root + 1, bool),) * 2
    gold, lengths = labels.with_ancestors(taxonomy), np.array([len(ids) for ids in texts])
    members = np.append(gold.rows[np.argsort(gold.nodes, kind="stable")], np.arange(labels.size))
    starts = offsets_of(np.append(np.bincount(gold.nodes, minlength=taxonomy.root), labels.size))
    is_name = np.arange(len(texts)) >= len(texts) - len(taxonomy)
    sizes = np.where(is_name, _name_share(lengths[is_name], lengths[~is_name]), 1.0)
    are_long = 2 * int((lengths[~is_name] >= LONG_TOKENS).sum()) > int((~is_name).sum())
    parents = np.unique(taxonomy.parents_of(as_child[:-1].nonzero()[0])[1])
    with progress.bar("Fitting words", int(np.diff(starts)[parents].sum()), "row") as bar:
        for parent in parents.tolist():
            everyone = members[starts[parent] : starts[parent + 1]]
            rows = _sample(everyone, lengths)
            features, matrix, reach = matrix_of([texts[row] for row in rows], bag_of)
            given = matrix, sizes[rows], cost
            svms = LongTextSvms(*given, is_name[rows]) if are_long else Svms(*given)
            stops = np.ones(len(rows), bool)
            for child in [*taxonomy.children_of(np.array([parent]))[1].tolist(), parent]:
                truth = stops if child == parent else np.isin(rows, members[starts[child] : starts[child + 1]])
                stops = stops & ~truth
                if (as_end if child == parent else as_child)[child]:
                    weights = svms.fit(truth)
                    kept = (np.abs(weights) >= LEAST_WEIGHT).nonzero()[0]
                    keys, weights = (parent << FEATURE_BITS) | features[kept], weights[kept]
                    yield keys, np.full(len(kept), child, np.int32), weights, np.abs(weights) * reach[kept]
            bar.update(len(everyone))


def _name_share(names: Ints, texts: Ints) -> float:
    """The length of a name's vector. In a long text a name is a small part, and that part must be enough to find it."""
    return float(np.clip(np.sqrt(np.median(names) / np.median(texts)), LEAST_NAME_SHARE, 1)) if len(texts) else 1.0


def _sample(rows: Ints, lengths: Ints) -> Ints:
    if lengths[rows].sum() <= MOST_TOKENS_AT_ONCE:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.sort(shuffled[lengths[shuffled].cumsum() <= MOST_TOKENS_AT_ONCE])
