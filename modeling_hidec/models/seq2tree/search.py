"""Seq2Tree's paths, from the beams of its label sequences."""

import math
from collections import defaultdict
from functools import partial

import numpy as np

from constrained_generation.arrays import Floats, Ints
from constrained_generation.generation.beam_search import Beam, beam_search, normalised
from constrained_generation.generation.stepping import Stepper
from constrained_generation.grammars.grammar import Grammar
from constrained_generation.grammars.label_grammars import FIRST_LABEL
from constrained_generation.labels.node_sets import pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths, along_fixed_routes
from modeling_hidec.models.seq2tree.configuration import Seq2TreeConfig


def sequence_paths(
    config: Seq2TreeConfig, rule: Rule, grammar: Grammar, stepper: Stepper, words: LexicalScorer
) -> Paths:
    """A node's score is the probability of the beams that hold it; on multi-path data, their share of all."""
    taxonomy, width = config.taxonomy, max(config.beam, 0 if rule.top_k is None else rule.top_k + 1)
    size, masses = len(stepper.mask), defaultdict[tuple[int, int], list[float]](lambda: [0.0, 0.0])  # Score, ending.
    for row, beams in enumerate(beam_search(grammar, stepper, size, width, partial(_score, config, rule, words))):
        beams = beams[:1] if config.paper_rule else beams
        is_share = not (rule.single_path or config.paper_rule)
        total = np.logaddexp.reduce([beam.log_probability for beam in beams]) if is_share else 0.0
        masses[row, taxonomy.root][0] = 1.0
        for beam in beams:
            mass = math.exp(beam.log_probability - total)
            for node in {token - FIRST_LABEL for token in beam.tokens if token >= FIRST_LABEL}:
                masses[row, node][0] += mass
            for node in [route[-1] for route in grammar.routes(beam.tokens)] or [taxonomy.root]:
                masses[row, node][1] += mass
    return along_fixed_routes(taxonomy, size, *np.array(list(masses)).T, *np.array(list(masses.values())).T)


def places_among_children(taxonomy: Taxonomy, nodes: Ints, owners: Ints, tokens: Ints) -> Ints:
    """Where `LexicalScorer` scores the tokens that a single path allows at `nodes`. Closing is `[END]`."""
    children = pair_keys(*taxonomy.children_of(nodes))
    places = children.searchsorted(pair_keys(owners, np.maximum(tokens - FIRST_LABEL, 0)))
    return np.where(tokens < FIRST_LABEL, len(children) + owners, places)


def _score(
    config: Seq2TreeConfig,
    rule: Rule,
    words: LexicalScorer,
    beams: list[Beam],
    owners: Ints,
    tokens: Ints,
    logits: Floats,
) -> Floats:
    """A known start is forced. A single path is kept from what cannot be an answer, which would waste the beam."""
    taxonomy, scope, rows = config.taxonomy, rule.scope, np.array([beam.text for beam in beams])
    if rule.single_path:
        nodes = np.array([beam.tokens[-1] - FIRST_LABEL if beam.tokens else taxonomy.root for beam in beams])
        places = places_among_children(taxonomy, nodes, owners, tokens)
        steps = normalised(beams, owners, tokens, config.logit_scale * logits + words.logits(rows, nodes)[places])
        closes, is_cut = tokens < FIRST_LABEL, taxonomy.levels[nodes[owners]] == rule.max_depth
        is_open = np.where(is_cut, closes, ~(closes & rule.leaves_only))
        if scope is not None:
            may_go = scope.passable(rows[owners], np.maximum(tokens - FIRST_LABEL, 0))
            is_open &= np.where(closes, scope.answerable(rows, nodes)[owners], may_go)
        steps = np.where(is_open, steps * ~is_cut, -np.inf)
    else:
        steps = normalised(beams, owners, tokens, logits)
    if scope is not None:
        coming = [taxonomy.route(scope.starts[beam.text])[len(beam.tokens) :] for beam in beams]
        forced = np.array([FIRST_LABEL + route[0] if route else -1 for route in coming])[owners]
        steps = np.where(forced < 0, steps, np.where(tokens == forced, 0, -np.inf))
    return steps
