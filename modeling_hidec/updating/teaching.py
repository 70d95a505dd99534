"""Teaches a model its new nodes from their names and any examples. No surviving node's vector changes."""

from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize
from torch import nn

from constrained_generation.arrays import Floats, ranks
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.evidence.fitting.regression import bounded, fit_regression
from modeling_hidec.evidence.fitting.weights import Weights, join_weights, weights_of
from modeling_hidec.evidence.lexicon import CONSTANT, FEATURE_BITS, UNIT, Bag, Lexicon
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.tensors import CalibrationFeatures
from modeling_hidec.progress import Progress
from modeling_hidec.training.calibration import WEIGHTS
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.lexicon_fit import PARENTS, REGRESSION, fit_weights, name_index, spell, with_names
from modeling_hidec.updating.matching import Match
from modeling_hidec.updating.transfer import VECTORS, tables_of

MOST_RIVALS, STIFFNESS, MOST_PASSES = 32, 1.0, 25
BOOST = 1.5
"""Logits for a new link, whose classifier knows few words and would lose to its siblings' on its own texts."""
LEAST_LESSONS = 6
"""A new node with fewer lessons has its regression scaled up to as many, or its better known rivals' would drown it."""
MARGIN, MOST_LIFT = 2.0, 8.0
"""A new node's own texts should win each step to it by this many logits, and are lifted by at most so many."""


def lessons(match: Match, examples: Labelled) -> Labelled:
    """The examples, the names of the nodes that changed, and as their rivals the nearest names and a few others."""
    taxonomy = match.new
    changed = (match.added | match.moved | match.renamed).nonzero()[0]
    parents = np.unique(taxonomy.parents_of(changed)[1])
    nodes = [changed, parents[(parents != taxonomy.root) & match.old.is_leaf[match.sources[parents]]]]
    nodes.append(np.arange(0, len(taxonomy), 1 + len(taxonomy) // (4 * MOST_RIVALS)))
    owners, below = taxonomy.children_of(parents)
    for _ in range(2):  # The siblings, and their children.
        near = ranks(owners) < MOST_RIVALS
        nodes.append(below[near])
        inner, below = taxonomy.children_of(below[near])
        owners = owners[near][inner]
    named = np.unique(np.concatenate(nodes))
    named = named[taxonomy.is_leaf[named] | ~match.added[named] & match.old.is_leaf[match.sources[named]]].tolist()
    return Labelled([*examples.texts, *(spell(taxonomy, n) for n in named)], [*examples.labels, *([n] for n in named)])


def fit_new_vectors(model: HierarchicalClassifier, match: Match, corpus: Corpus, progress: Progress) -> None:
    """Move the added nodes' vectors as little as it takes for the network to tell the lessons apart."""
    added, tables = torch.as_tensor(match.added.nonzero()[0], device=model.device), tables_of(model, VECTORS)
    weights = [(model.get_parameter(name), first + added) for name, first in tables.items()]
    starts = torch.stack([table.detach()[rows] for table, rows in weights])
    sizes = starts.norm(dim=-1).mean(1).clamp(min=1e-3)[:, None, None]
    with model.inference():
        batches = [(model.encode(**batch), rows) for rows, batch in corpus.share(None)]

    @torch.no_grad()
    def move(shifts: Floats) -> None:
        for (table, rows), vectors in zip(
            weights, starts + sizes * starts.new_tensor(shifts).view_as(starts), strict=True
        ):
            table[rows] = vectors

    def cost(shifts: Floats) -> tuple[float, Floats]:
        move(shifts)
        total, slopes = STIFFNESS * float(shifts @ shifts), torch.zeros_like(starts)
        for text, rows in batches:
            loss = model.head_loss(text, NodeSets.from_lists([corpus.labels[row] for row in rows]))
            gradients = torch.autograd.grad(loss, [table for table, _ in weights])
            slopes += torch.stack(
                [own.index_select(0, at).to_dense() for own, (_, at) in zip(gradients, weights, strict=True)]
            )
            total += loss.item()
        bar.update()
        return total, (sizes * slopes).flatten().cpu().double().numpy() + 2 * STIFFNESS * shifts

    lookups = [module for name, module in model.named_modules() if name in model.label_tables]
    _set_sparse(lookups, True)
    with progress.bar("Fitting new labels", MOST_PASSES, "pass") as bar, torch.enable_grad():
        move(minimize(cost, np.zeros(starts.numel()), jac=True, method="L-BFGS-B", options={"maxfun": MOST_PASSES}).x)
    _set_sparse(lookups, False)


def update_lexicon(
    model: HierarchicalClassifier,
    old: Lexicon,
    rows: int,
    match: Match,
    corpus: Corpus,
    given: int,
    progress: Progress,
) -> None:
    """Keep the weights of the surviving links, fit those of the new ones, and index the new edition's names.

    `corpus` has the lessons, of which the first `given` are the examples.
    """
    taxonomy, changed = match.new, match.added | match.moved
    keys, children, weights, use = weights_of(old, PARENTS)
    parents, children = match.targets[keys >> FEATURE_BITS], match.targets[children]
    kept = (parents >= 0) & (children >= 0) & ((parents == children) | ~match.moved[children])
    keys = (parents[kept] << FEATURE_BITS) | (keys[kept] & CONSTANT)
    texts, labels = with_names(model, corpus.where(np.arange(len(corpus)) < given))
    wanted = changed, match.added | match.old.is_leaf[match.sources]
    bag_of = partial(Bag.of, rarities=old.rarities, fading=model.config.lexical_fading)
    parts = [(keys, children[kept], weights[kept], use[kept]), name_index(texts[given:], bag_of)]
    parts += fit_weights(model, texts, labels, bag_of, progress, wanted)
    keys, nodes, weights, use = weights_of(old, REGRESSION)
    kept = match.targets[nodes] >= 0
    parts.append((keys[kept], match.targets[nodes[kept]], weights[kept], use[kept]))
    own_labels = [[node for node in row if match.added[node]] for row in corpus.labels]
    keys, nodes, weights, use = bounded(
        fit_regression([*map(corpus.row, range(len(corpus)))], own_labels, bag_of, progress)
    )
    counts = np.bincount(NodeSets.from_lists(own_labels).nodes, minlength=taxonomy.root)
    parts.append((keys, nodes, weights * np.maximum(1, LEAST_LESSONS / counts[nodes]), use))
    owners, above = taxonomy.parents_of(nodes := changed.nonzero()[0])
    boosts = np.full(len(above), BOOST / model.config.lexical_weight)
    parts.append(((above << FEATURE_BITS) | CONSTANT, nodes[owners], boosts, boosts))
    model.set_lexicon(join_weights(old.rarities, parts), rows)


def clear_routes(model: HierarchicalClassifier, match: Match, corpus: Corpus) -> None:
    """A new node's ancestors have never seen its words. Where its lessons would turn off early, those words gain."""
    assert model.lexicon is not None
    lexicon, taxonomy, changed = model.lexicon, match.new, match.added | match.moved | match.renamed
    gold = NodeSets.from_lists(corpus.labels).with_ancestors(taxonomy)
    own = corpus.where(np.bincount(gold.rows, changed[gold.nodes], gold.size) > 0)
    parts: list[Weights] = [(lexicon.keys, lexicon.targets, lexicon.weights / UNIT, np.zeros(len(lexicon.keys)))]
    for rows, batch in own.share(None):
        with model.inference():
            text = model.encode(**batch)
            choices = model.choices(text, NodeSets.from_lists([own.labels[row] for row in rows]))
        assert text.bag is not None
        parts.append(_lift(model, text.bag, choices))
    model.set_lexicon(join_weights(lexicon.rarities, parts), model.config.lexical_rows)


def _lift(model: HierarchicalClassifier, bag: Bag, choices: CalibrationFeatures) -> Weights:
    assert choices.links is not None
    config, (rows, parents, children) = model.config, choices.links
    logits = choices.features @ [getattr(config, name) for name in WEIGHTS]
    rivals = np.full(choices.groups.max() + 1, -np.inf if config.decides_one_path else 0.0)
    if config.decides_one_path:
        np.maximum.at(rivals, choices.groups[choices.shares == 0], logits[choices.shares == 0])
    lifts = np.minimum(MARGIN + rivals[choices.groups] - logits, MOST_LIFT) / config.lexical_weight
    short = ((choices.shares > 0) & (lifts > 0) & (parents != children)).nonzero()[0]
    part = bag.take(rows[short])
    steps, is_word = np.repeat(short, np.diff(part.offsets)), part.features != CONSTANT
    keys, weights = (parents[steps] << FEATURE_BITS) | part.features, lifts[steps] * part.values
    once = is_word & (ranks(np.unique(np.stack([keys, children[steps]]), axis=1, return_inverse=True)[1], weights) == 0)
    return keys[once], children[steps][once], weights[once], weights[once]


def _set_sparse(tables: list[nn.Embedding], sparse: bool) -> None:
    for table in tables:
        table.sparse = sparse
