"""Seq2Tree's paths, from the beams of its label sequences."""

import math
from collections import defaultdict

import numpy as np

from constrained_generation.arrays import Floats, Ints
from constrained_generation.generation.beam_search import Beam, beam_search, normalised
from constrained_generation.generation.stepping import Stepper
from constrained_generation.grammars.grammar import Grammar
from constrained_generation.grammars.label_grammars import FIRST_LABEL
from constrained_generation.labels.node_sets import pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.limits import NOT_FORCED
from modeling_hidec.core.paths import Paths, along_fixed_routes
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.models.seq2tree.configuration import Seq2TreeConfig


def sequence_paths(
    config: Seq2TreeConfig, rule: Rule, grammar: Grammar, stepper: Stepper, words: LexicalScorer
) -> Paths:
    """A node's score is the probability of the beams that hold it, and its ending that of the beams that end there.

    On multi-path data, both are shares of all the beams that were found.
    """
    width = config.beam
    if rule.top_k is not None:
        width = max(width, rule.top_k + 1)  # One of the beams may be "no label".
    beams_by_text = beam_search([grammar] * len(stepper.mask), stepper, width, TokenScoring(config, rule, words))
    if config.paper_rule:
        beams_by_text = [beams[:1] for beams in beams_by_text]
    as_shares = not rule.single_path and not config.paper_rule
    return _paths_of_beams(config.taxonomy, grammar, beams_by_text, as_shares)


def places_among_children(taxonomy: Taxonomy, nodes: Ints, owners: Ints, tokens: Ints) -> Ints:
    """For each token that may follow on a single path, its position in what `LexicalScorer` gives for `nodes`.

    A label token is a child of its node, and a token that closes the path is the node's `[END]`.

    Args:
        nodes: `[paths]`: the last node of each.
        owners: `[tokens]`: each token's path.
    """
    parents, children = taxonomy.children_of(nodes)
    child_places = pair_keys(parents, children).searchsorted(pair_keys(owners, _nodes_of(tokens)))
    end_places = len(children) + owners
    return np.where(tokens < FIRST_LABEL, end_places, child_places)


class TokenScoring:
    """Gives the beam search the log-probability of each token that may come next, or -inf to forbid it.

    `owners`, `tokens` and `logits` are `[candidates]`, and `owners` has each candidate's position in `beams`.
    """

    def __init__(self, config: Seq2TreeConfig, rule: Rule, scorer: LexicalScorer) -> None:
        self.taxonomy = config.taxonomy
        self.logit_scale = config.logit_scale
        self.single_path = rule.single_path
        self.limits = rule.limits(self.taxonomy)
        self.scorer = scorer

    def __call__(self, beams: list[Beam], owners: Ints, tokens: Ints, logits: Floats) -> Floats:
        rows = np.array([beam.text for beam in beams])
        if self.single_path:
            log_probabilities = self._on_single_path(beams, rows, owners, tokens, logits)
        else:
            log_probabilities = normalised(beams, owners, tokens, logits)

        # A sequence begins with the route to its text's start, which is certain.
        lengths = np.array([len(beam.tokens) for beam in beams])
        forced = self.limits.forced_nodes(rows, lengths)[owners]
        only_forced = np.where(tokens == FIRST_LABEL + forced, 0.0, -np.inf)
        return np.where(forced == NOT_FORCED, log_probabilities, only_forced)

    def _on_single_path(self, beams: list[Beam], rows: Ints, owners: Ints, tokens: Ints, logits: Floats) -> Floats:
        """Adds the lexical scores, and forbids the tokens that lead to no answer, which would waste the beam."""
        nodes = np.array([self._last_node(beam) for beam in beams])
        places = places_among_children(self.taxonomy, nodes, owners, tokens)
        logits = self.logit_scale * logits + self.scorer.logits(rows, nodes)[places]
        log_probabilities = normalised(beams, owners, tokens, logits)

        # At `max_depth` a path cannot go on, so it closes for certain.
        depths = self.taxonomy.levels[nodes]
        must_close = self.limits.is_at_cut(depths[owners])
        log_probabilities = np.where(must_close, 0.0, log_probabilities)
        may_close = self.limits.may_stop(rows, nodes, depths)[owners]
        may_go_on = self.limits.may_pass(rows[owners], _nodes_of(tokens)) & np.logical_not(must_close)
        is_open = np.where(tokens < FIRST_LABEL, may_close, may_go_on)
        return np.where(is_open, log_probabilities, -np.inf)

    def _last_node(self, beam: Beam) -> int:
        return beam.tokens[-1] - FIRST_LABEL if beam.tokens else self.taxonomy.root


def _nodes_of(tokens: Ints) -> Ints:
    """The node of each label token. Other tokens get node 0, so that the result can serve as an index."""
    return np.maximum(tokens - FIRST_LABEL, 0)


def _paths_of_beams(taxonomy: Taxonomy, grammar: Grammar, beams_by_text: list[list[Beam]], as_shares: bool) -> Paths:
    """With `as_shares`, the probabilities of each text's beams are scaled to sum to 1."""
    scores: defaultdict[tuple[int, int], float] = defaultdict(float)  # Both by (text, node).
    endings: defaultdict[tuple[int, int], float] = defaultdict(float)
    for row, beams in enumerate(beams_by_text):
        scores[row, taxonomy.root] = 1.0
        log_total = 0.0
        if as_shares:
            log_total = np.logaddexp.reduce([beam.log_probability for beam in beams])
        for beam in beams:
            probability = math.exp(beam.log_probability - log_total)
            for node in {token - FIRST_LABEL for token in beam.tokens if token >= FIRST_LABEL}:
                scores[row, node] += probability
            last_nodes = [route[-1] for route in grammar.routes(beam.tokens)]
            for node in last_nodes or [taxonomy.root]:
                endings[row, node] += probability
    return along_fixed_routes(
        taxonomy,
        size=len(beams_by_text),
        rows=np.array([row for row, _ in scores]),
        nodes=np.array([node for _, node in scores]),
        scores=np.array(list(scores.values())),
        endings=np.array([endings[pair] for pair in scores]),
    )
