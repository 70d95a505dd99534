"""Beam search under a grammar, which calls the model only where there is a choice."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from constrained_generation.arrays import Floats, Ints, ranks
from constrained_generation.generation.masking import group_logsumexp
from constrained_generation.generation.stepping import Stepper
from constrained_generation.grammars.grammar import DONE, Grammar, State


class Beam(NamedTuple):
    text: int
    tokens: list[int]
    """All tokens up to the next choice, or to the end."""
    state: State
    log_probability: float
    row: int
    """The stepper's row that holds the start of `tokens`."""


Scoring = Callable[[list[Beam], Ints, Ints, Floats], Floats]
"""(beams, each candidate's beam, its token, its logit) -> its log-probability. -inf forbids it."""


def normalised(beams: list[Beam], owners: Ints, tokens: Ints, logits: Floats) -> Floats:
    return logits - group_logsumexp(torch.from_numpy(logits), torch.from_numpy(owners), len(beams)).numpy()[owners]


@torch.no_grad()
def beam_search(
    grammar: Grammar, stepper: Stepper, size: int, width: int, scoring: Scoring = normalised
) -> list[list[Beam]]:
    """The best finished sequences of each of `size` texts, at most `width` and best first.

    Probabilities are normalised over the allowed tokens, so a forced token costs nothing. The rows advance together
    to the nearest choice of any of them, which keeps positions exact for every kind of model. A sequence whose rest
    is forced is finished without the model.
    """
    tokens, state = _run_forced(grammar, [], grammar.start)
    beams = [Beam(text, tokens, state, 0.0, text) for text in range(size)]
    finished: list[list[Beam]] = [[] for _ in range(size)]
    fed = 0
    while beams := _prune(beams, finished, width):
        stepper.keep([beam.row for beam in beams])
        nearest = min(len(beam.tokens) for beam in beams)
        stepper.append([beam.tokens[fed:nearest] for beam in beams])
        beams = [beam._replace(row=row) for row, beam in enumerate(beams)]
        choosing = [beam for beam in beams if len(beam.tokens) == nearest]
        beams = [beam for beam in beams if len(beam.tokens) > nearest]
        beams += _expand(grammar, stepper, choosing, width, scoring)
        fed = nearest
    return finished


def _expand(grammar: Grammar, stepper: Stepper, beams: list[Beam], width: int, scoring: Scoring) -> list[Beam]:
    owners, tokens = grammar.allowed([beam.state for beam in beams])
    logits = stepper.logits(np.array([beam.row for beam in beams])[owners], tokens).cpu().double().numpy()
    scores = np.array([beam.log_probability for beam in beams])[owners] + scoring(beams, owners, tokens, logits)
    best = (ranks(np.array([beam.text for beam in beams])[owners], scores) < width) & (scores != -np.inf)
    grown = []
    for owner, token, score in zip(owners[best].tolist(), tokens[best].tolist(), scores[best].tolist(), strict=True):
        beam = beams[owner]
        longer, state = _run_forced(grammar, [*beam.tokens, token], grammar.step(beam.state, token))
        grown.append(Beam(beam.text, longer, state, score, beam.row))
    return grown


def _run_forced(grammar: Grammar, tokens: list[int], state: State) -> tuple[list[int], State]:
    while state != DONE and len(options := grammar.options(state)) == 1:
        tokens.append(int(options[0]))
        state = grammar.step(state, tokens[-1])
    return tokens, state


def _prune(beams: list[Beam], finished: list[list[Beam]], width: int) -> list[Beam]:
    """Move the finished beams out. Scores only fall, so a beam below `width` finished ones is dropped."""
    running = defaultdict(list)
    for beam in sorted(beams, key=lambda beam: (beam.text, -beam.log_probability)):
        if beam.state == DONE:
            finished[beam.text] = sorted([*finished[beam.text], beam], key=lambda b: -b.log_probability)[:width]
        elif len(finished[beam.text]) < width or beam.log_probability > finished[beam.text][-1].log_probability:
            running[beam.text].append(beam)
    return [beam for own in running.values() for beam in own[:width]]
