"""Seq2Tree's paths, from the beams of its label sequences."""

import math
from collections import defaultdict
from functools import partial

import numpy as np

from constrained_generation.arrays import Floats, Ints
from constrained_generation.beam_search import Beam, beam_search
from constrained_generation.grammar import Grammar
from constrained_generation.label_grammars import FIRST_LABEL
from constrained_generation.stepping import Stepper
from constrained_generation.taxonomy import Taxonomy

from .configuration_seq2tree import Seq2TreeConfig
from .decisions import Rule
from .paths import Paths, along_fixed_routes


def sequence_paths(config: Seq2TreeConfig, rule: Rule, grammar: Grammar, stepper: Stepper, size: int) -> Paths:
    """A node's score is the probability of the beams that hold it; on multi-path data, their share of all."""
    taxonomy, width = config.taxonomy, max(config.beam, 0 if rule.top_k is None else rule.top_k + 1)
    is_limited = rule.scope is not None or rule.max_depth is not None or rule.leaves_only
    steer = partial(_steer, taxonomy, rule) if is_limited else None
    masses: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0, 0.0])  # Score, ending.
    for row, beams in enumerate(beam_search(grammar, stepper, size, width, config.logit_scale, steer)):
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


def _steer(taxonomy: Taxonomy, rule: Rule, beams: list[Beam], owners: Ints, tokens: Ints, steps: Floats) -> Floats:
    """Force the known start. A single path is also kept from what cannot be an answer, which would waste the beam."""
    scope, rows = rule.scope, np.array([beam.text for beam in beams])[owners]
    if rule.single_path:
        here = np.array([beam.tokens[-1] - FIRST_LABEL if beam.tokens else taxonomy.root for beam in beams])[owners]
        closes, is_cut = tokens < FIRST_LABEL, taxonomy.levels[here] == rule.max_depth
        steps = np.where(is_cut, np.where(closes, 0, -np.inf), steps)
        is_open = ~(closes & ~is_cut & rule.leaves_only)
        if scope is not None:
            below = np.maximum(tokens - FIRST_LABEL, 0)
            is_open &= np.where(closes, scope.answerable(rows, here), scope.passable(rows, below))
        steps = np.where(is_open, steps, -np.inf)
    if scope is not None:
        coming = [taxonomy.route(scope.starts[beam.text])[len(beam.tokens) :] for beam in beams]
        forced = np.array([FIRST_LABEL + route[0] if route else -1 for route in coming])[owners]
        steps = np.where(forced < 0, steps, np.where(tokens == forced, 0, -np.inf))
    return steps
