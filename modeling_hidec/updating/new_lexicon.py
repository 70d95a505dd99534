"""The lexical channel for a new edition: the surviving weights, and new ones from names and any examples."""

import numpy as np

from constrained_generation.arrays import Ints, ranks
from constrained_generation.labels.branches import reached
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
from modeling_hidec.training.lexicon_fit import EarlierLexicon, indexes_names, lexical_data
from modeling_hidec.updating.matching import Match

NEW_LINK_BONUS = 1.5
"""In logits. A new link's classifier knows few words, and would lose to its siblings' on its own texts."""
NEW_WORDS_WEIGHT = 8.0
"""The factor from a new node's regression to logits, or its better known rivals' words would drown it."""
MARGIN = 2.0
"""A new node's own texts should win each step to it by this many logits."""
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
    parts = [
        _surviving_classifiers(old, match),
        *fit_per_parent(data, bag_of, progress, wanted),
        _surviving_regressions(old, match),
        _new_regressions(match, corpus, bag_of, progress).scaled(max(1, NEW_WORDS_WEIGHT / name_weight)),
        _new_link_bonuses(match, model.config.lexical_weight),
    ]
    if indexes_names(model):
        parts += [_surviving_names(old, match), *_new_names(match, data, bag_of)]
    lexicon = join_weights(old.idf, parts)
    model.set_lexicon(lexicon, earlier.rows)

    so_far = Weights(lexicon.keys, lexicon.targets, lexicon.weights / UNIT, np.zeros(len(lexicon.keys)))
    lexicon = join_weights(old.idf, [so_far, _route_lifts(model, match, corpus)])
    lexicon = without_private_pairs(lexicon, corpus.distinct_rows(example_groups), data.names, old)
    model.set_lexicon(lexicon, earlier.rows)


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
    return weights._replace(keys=feature_keys(parents, features_of(weights.keys)), targets=children).take(survives)


def _surviving_regressions(old: Lexicon, match: Match) -> Weights:
    weights = weights_of(old, REGRESSION)
    nodes = match.targets[weights.targets]
    return weights._replace(targets=nodes).take(nodes >= 0)


def _new_regressions(match: Match, corpus: Corpus, bag_of: BagOf, progress: Progress) -> Weights:
    added = match.added
    labels = [[node for node in row if added[node]] for row in corpus.labels]
    return fit_regression(corpus.rows(), labels, bag_of, progress)


def _new_link_bonuses(match: Match, lexical_weight: float) -> Weights:
    nodes = (match.added | match.moved).nonzero()[0]
    owners, parents = match.new.parents_of(nodes)
    bonuses = np.full(len(parents), NEW_LINK_BONUS / lexical_weight)
    return Weights(feature_keys(parents, CONSTANT), nodes[owners], bonuses, bonuses)


def _route_lifts(model: HierarchicalClassifier, match: Match, corpus: Corpus) -> Weights:
    """A new node's ancestors have never seen its words. Where its rows would turn off early, those words gain."""
    gold = corpus.gold()
    own = corpus.where(np.bincount(gold.rows, match.changed[gold.nodes], gold.size) > 0)
    parts = []
    with model.inference():
        for rows, inputs in own.share(None):
            batch = model.encode(**inputs)
            assert batch.bag is not None
            parts.append(_lifts(model, batch.bag, model.calibration_features(batch, own.labels_of(rows))))
    lifts = joined(parts)
    _, places = np.unique(np.stack([lifts.keys, lifts.targets]), axis=1, return_inverse=True)
    return lifts.take(ranks(places, lifts.values) == 0)  # Of the rows that lift one weight, the neediest counts.


def _lifts(model: HierarchicalClassifier, bag: Bag, candidates: CalibrationFeatures) -> Weights:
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
    lifts = np.minimum(MARGIN + rivals[groups] - logits, MOST_LIFT) / weights.lexical_weight
    short = (is_right & (lifts > 0) & (links.parents != links.children)).nonzero()[0]

    words = bag.take(links.rows[short])
    steps = short[words.item_rows()]
    values = lifts[steps] * words.values
    lifted = Weights(feature_keys(links.parents[steps], words.features), links.children[steps], values, values)
    return lifted.take(words.features != CONSTANT)
