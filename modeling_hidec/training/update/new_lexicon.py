"""The lexical channel for a new edition: the surviving weights, and new ones from names and any examples.

A new node's SVM has seen only a name, and its siblings' many rows. So it also gets a bonus, and a regression on its
words. Without these, new leaves of naics get a mean F1 of 32 in place of 44 under `instant`.
"""

import numpy as np

from constrained_generation.arrays import Bools, Ints, ranks, spans
from constrained_generation.labels.branches import reached
from constrained_generation.labels.node_sets import pair_keys
from modeling_hidec.evidence.fitting.names import name_index
from modeling_hidec.evidence.fitting.per_parent import LexicalData, WantedClassifiers, fit_per_parent
from modeling_hidec.evidence.fitting.private_pairs import without_private_pairs
from modeling_hidec.evidence.fitting.regression import fit_regression
from modeling_hidec.evidence.fitting.weights import (
    NAME_INDEX,
    PARENTS,
    REGRESSION,
    BagOf,
    Weights,
    join_weights,
    joined,
    weights_of,
)
from modeling_hidec.evidence.lexicon import CONSTANT, UNIT, Bag, Lexicon, feature_keys, features_of, owners_of
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.records import CalibrationFeatures
from modeling_hidec.progress import Progress
from modeling_hidec.training.calibration import LEAST
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.lexicon_fit import EarlierLexicon, has_regression, indexes_names, lexical_data
from modeling_hidec.training.update.matching import Match

NEW_LINK_BONUS = 1.5
"""In logits. A classifier that knows only a name would lose to its siblings' on its own texts."""
LEAST_LEAD = 2.0
"""A word speaks for a new node only if its examples have it this many times as often as the model's old rows."""
NEW_WORDS_WEIGHT = 8.0
"""The factor from a new name's regression to logits, or its better known rivals' words would drown it."""
MARGIN = 2.0
"""A new node's name should win each step to it by this many logits. Its examples need only win."""
MOST_LIFT = 8.0


def update_lexicon(
    model: HierarchicalClassifier,
    earlier: EarlierLexicon,
    match: Match,
    corpus: Corpus,
    example_groups: Ints,
    progress: Progress,
) -> None:
    """`corpus` has the user's examples and then names. `example_groups` has the examples' groups of copies."""
    old = earlier.lexicon
    bag_of = BagOf(old.idf, model.config.lexical_fading)
    data = lexical_data(model, corpus.first(len(example_groups)), _nodes_to_name(match))
    wanted = WantedClassifiers(as_child=match.added | match.moved, as_end=match.added | match.was_leaf)
    name_weight = max(model.config.name_weight, LEAST.name_weight)
    is_name = np.arange(len(corpus)) >= len(example_groups)
    examples = _Examples(corpus.where(~is_name), bag_of)
    names = corpus.where(is_name)
    by_name = _new_regressions(match.added & ~examples.is_taught, names, bag_of, progress)
    fitted = fit_per_parent(data, bag_of, progress, wanted)
    parts = [
        _surviving_classifiers(old, match),
        *map(examples.without_common_words, (own.take(~_is_replaced(own, match)) for own in fitted)),
        _surviving_regressions(old, match),
        by_name.scaled(max(1, NEW_WORDS_WEIGHT / name_weight)),
        _new_link_bonuses(match, ~examples.is_taught & ~_is_heir(match), model.config.lexical_weight),
    ]
    if has_regression(model):
        by_examples = _new_regressions(match.added & examples.is_taught, corpus, bag_of, progress)
        parts.append(examples.without_common_words(by_examples))
    if indexes_names(model):
        parts += [_surviving_names(old, match), *_new_names(match, data, bag_of)]
    lexicon = join_weights(old.idf, parts)
    model.set_lexicon(lexicon, earlier.rows)

    so_far = Weights(lexicon.keys, lexicon.targets, lexicon.weights / UNIT, np.zeros(len(lexicon.keys)))
    taught_lifts = examples.without_common_words(_route_lifts(model, match, examples.corpus, margin=0))
    lexicon = join_weights(old.idf, [so_far, _route_lifts(model, match, names, MARGIN), taught_lifts])
    lexicon = without_private_pairs(lexicon, corpus.distinct_rows(example_groups), data.names, old)
    model.set_lexicon(lexicon, earlier.rows)


class _Examples:
    """The user's rows for the new nodes. The old rows are gone, so no fit has their usual words against it."""

    def __init__(self, corpus: Corpus, bag_of: BagOf) -> None:
        self.corpus = corpus
        self._bag_of = bag_of
        self._gold = corpus.gold()
        self.is_taught = np.bincount(self._gold.nodes, minlength=corpus.model.taxonomy.root + 1) > 0
        """`[nodes + 1]`: whether any example is at or below each node."""

    def without_common_words(self, weights: Weights) -> Weights:
        """A word counts for a node as far as the node's examples lead the old rows, whose IDF has their share."""
        return joined(self._shrunk(node, weights.take(weights.targets == node)) for node in np.unique(weights.targets))

    def _shrunk(self, node: int, weights: Weights) -> Weights:
        rows = self._gold.rows[self._gold.nodes == node]
        if not len(rows):
            return weights
        features = features_of(weights.keys)
        is_shrunk = (features != CONSTANT) & (weights.values > 0)
        idf = self._bag_of.idf
        old_shares = np.where(idf > 0, np.exp(1 - idf / UNIT), 1)
        first, last = np.divmod(features[is_shrunk], len(idf))
        old = np.where(first > 0, np.minimum(old_shares[first - 1], old_shares[last]), old_shares[last])  # At most.
        held = np.sort(self._bag_of([self.corpus.row(row) for row in rows]).features)
        counts = held.searchsorted(features[is_shrunk], "right") - held.searchsorted(features[is_shrunk])
        new = np.where(counts > 0, counts / len(rows), 1)  # The others come from its name.
        factors = np.ones(len(features))
        factors[is_shrunk] = (1 - LEAST_LEAD * old / new).clip(0)
        return weights.scaled(factors)


def _nodes_to_name(match: Match) -> Ints:
    """The reworded nodes, and all that are below the parent of a new link, as rivals for its classifier."""
    taxonomy = match.new
    _, parents = taxonomy.parents_of((match.added | match.moved).nonzero()[0])
    is_needed = reached(taxonomy, parents, taxonomy.children_of)
    return (is_needed | match.reworded)[:-1].nonzero()[0]


def _surviving_names(old: Lexicon, match: Match) -> Weights:
    weights = weights_of(old, NAME_INDEX)
    nodes = match.targets[weights.targets]
    return weights._replace(targets=nodes).take((nodes >= 0) & ~match.reworded[nodes])


def _new_names(match: Match, data: LexicalData, bag_of: BagOf) -> list[Weights]:
    nodes = (match.added | match.reworded).nonzero()[0]
    if not len(nodes):
        return []
    weights = name_index([data.names[node] for node in nodes.tolist()], bag_of)
    return [weights._replace(targets=nodes[weights.targets])]


def _surviving_classifiers(old: Lexicon, match: Match) -> Weights:
    weights = weights_of(old, PARENTS)
    parents = match.targets[owners_of(weights.keys)]
    children = match.targets[weights.targets]
    is_end = parents == children
    survives = (parents >= 0) & (children >= 0) & (is_end | ~match.moved[children])
    kept = weights._replace(keys=feature_keys(parents, features_of(weights.keys)), targets=children).take(survives)
    inherited = _inherited(weights.take(owners_of(weights.keys) != weights.targets), match)
    owners, new_parents = match.new.parents_of(inherited.targets.astype(np.int64))
    inherited = inherited.take(owners)
    return _strongest(joined([kept, inherited._replace(keys=feature_keys(new_parents, features_of(inherited.keys)))]))


def _inherited(weights: Weights, match: Match) -> Weights:
    """The old nodes' weights, once for each of their heirs."""
    sources, heirs = match.bequests
    order = np.argsort(weights.targets, kind="stable")
    targets = weights.targets[order]
    owners, positions = spans(targets.searchsorted(sources), targets.searchsorted(sources, "right"))
    return weights.take(order[positions])._replace(targets=heirs[owners])


def _strongest(weights: Weights) -> Weights:
    """Of the weights with one key and target, the highest."""
    _, keys = np.unique(weights.keys, return_inverse=True)
    return weights.take(ranks(pair_keys(keys, weights.targets.astype(np.int64)), weights.values) == 0)


def _is_heir(match: Match) -> Bools:
    """`[nodes + 1]`"""
    return np.isin(np.arange(len(match.sources)), match.bequests[1])


def _is_replaced(weights: Weights, match: Match) -> Bools:
    """An heir keeps the bias of the old classifier. Its name or its examples add only their words."""
    is_own = owners_of(weights.keys) != weights.targets
    return np.isin(weights.targets, match.bequests[1]) & is_own & (features_of(weights.keys) == CONSTANT)


def _surviving_regressions(old: Lexicon, match: Match) -> Weights:
    weights = weights_of(old, REGRESSION)
    nodes = match.targets[weights.targets]
    return _strongest(joined([weights._replace(targets=nodes).take(nodes >= 0), _inherited(weights, match)]))


def _new_regressions(is_wanted: Bools, corpus: Corpus, bag_of: BagOf, progress: Progress) -> Weights:
    labels = [[node for node in row if is_wanted[node]] for row in corpus.labels]
    return fit_regression(corpus.rows(), labels, bag_of, progress)


def _new_link_bonuses(match: Match, is_wanted: Bools, lexical_weight: float) -> Weights:
    nodes = ((match.added | match.moved) & is_wanted).nonzero()[0]
    owners, parents = match.new.parents_of(nodes)
    bonuses = np.full(len(parents), NEW_LINK_BONUS / lexical_weight)
    return Weights(feature_keys(parents, CONSTANT), nodes[owners], bonuses, bonuses)


def _route_lifts(model: HierarchicalClassifier, match: Match, corpus: Corpus, margin: float) -> Weights:
    """A new node's ancestors have never seen its words. Where its rows would turn off early, those words gain."""
    gold = corpus.gold()
    own = corpus.where(np.bincount(gold.rows, match.changed[gold.nodes], gold.size) > 0)
    parts = []
    with model.inference():
        for rows, inputs in own.share(None):
            batch = model.encode(**inputs)
            assert batch.bag is not None
            parts.append(_lifts(model, batch.bag, model.calibration_features(batch, own.labels_of(rows)), margin))
    return _strongest(joined(parts))  # Of the rows that lift one weight, the neediest counts.


def _lifts(model: HierarchicalClassifier, bag: Bag, candidates: CalibrationFeatures, margin: float) -> Weights:
    """For each right step that falls short of the margin, the weights on its text's words that make up for it."""
    features, groups, targets, links = candidates
    assert links is not None
    weights = model.calibration.weights
    logits = features @ np.array(weights)
    is_right = targets > 0
    rivals = np.zeros(groups.max() + 1)  # Under sigmoids, a step must beat the logit 0.
    if model.config.decides_one_path:
        rivals[:] = -np.inf
        np.maximum.at(rivals, groups[~is_right], logits[~is_right])
    lifts = np.minimum(margin + rivals[groups] - logits, MOST_LIFT) / weights.lexical_weight
    short = (is_right & (lifts > 0) & (links.parents != links.children)).nonzero()[0]

    words = bag.take(links.rows[short])
    steps = short[words.item_rows()]
    values = lifts[steps] * words.values
    lifted = Weights(feature_keys(links.parents[steps], words.features), links.children[steps], values, values)
    return lifted.take(words.features != CONSTANT)
