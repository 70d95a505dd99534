"""Beam search under a grammar, which calls the model only where there is a choice."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from constrained_generation.arrays import Floats, Ints, ranks
from constrained_generation.generation.stepping import Stepper
from constrained_generation.grammars.grammar import DONE, Grammar, State
from constrained_generation.tensors import group_logsumexp


class Beam(NamedTuple):
    """One hypothesis for one text."""

    text: int
    """The text's number in the batch."""
    tokens: list[int]
    """All tokens up to the next choice, or to the end."""
    state: State
    """The grammar's state after `tokens`."""
    log_probability: float
    row: int
    """The stepper's row that holds the start of `tokens`."""


Scoring = Callable[[list[Beam], Ints, Ints, Floats], Floats]
"""Gives each candidate token its log-probability, as `normalised` does. -inf forbids the token."""


def normalised(beams: list[Beam], owners: Ints, tokens: Ints, logits: Floats) -> Floats:
    """The log-softmax over each beam's candidate tokens.

    The arrays and the result are `[candidates]`. `owners` holds each candidate's index in `beams`.
    """
    totals = group_logsumexp(torch.from_numpy(logits), torch.from_numpy(owners), len(beams))
    return logits - totals.numpy()[owners]


@torch.no_grad()
def beam_search(
    grammars: Sequence[Grammar], stepper: Stepper, width: int, scoring: Scoring = normalised
) -> list[list[Beam]]:
    """Each text's best finished sequences under its own grammar, at most `width` and best first.

    Probabilities are normalised over the allowed tokens, so a forced token costs nothing. The rows
    advance together to the nearest choice of any of them, which keeps positions exact for every
    kind of model. A sequence whose rest is forced is finished without the model.
    """
    beams = []
    for text, grammar in enumerate(grammars):
        tokens, state = _append_forced(grammar, [], grammar.start)
        beams.append(Beam(text, tokens, state, log_probability=0.0, row=text))
    finished: list[list[Beam]] = [[] for _ in grammars]
    fed_length = 0
    while beams := _prune(beams, finished, width):
        stepper.keep([beam.row for beam in beams])
        beams = [beam._replace(row=row) for row, beam in enumerate(beams)]

        next_choice = min(len(beam.tokens) for beam in beams)
        stepper.append([beam.tokens[fed_length:next_choice] for beam in beams])
        fed_length = next_choice

        choosing = [beam for beam in beams if len(beam.tokens) == next_choice]
        ahead = [beam for beam in beams if len(beam.tokens) > next_choice]
        beams = ahead + _expand(grammars, stepper, choosing, width, scoring)
    return finished


def _expand(
    grammars: Sequence[Grammar], stepper: Stepper, beams: list[Beam], width: int, scoring: Scoring
) -> list[Beam]:
    """The `width` best continuations of each text's beams, each up to its next choice."""
    options = [grammars[beam.text].options(beam.state) for beam in beams]
    owners = np.arange(len(beams)).repeat(list(map(len, options)))
    tokens = np.concatenate(options)
    rows = np.array([beam.row for beam in beams])[owners]
    texts = np.array([beam.text for beam in beams])[owners]
    scores_so_far = np.array([beam.log_probability for beam in beams])[owners]

    logits = stepper.logits(rows, tokens).cpu().double().numpy()
    scores = scores_so_far + scoring(beams, owners, tokens, logits)
    is_kept = (ranks(texts, scores) < width) & (scores != -np.inf)

    expanded = []
    kept = zip(owners[is_kept].tolist(), tokens[is_kept].tolist(), scores[is_kept].tolist(), strict=True)
    for owner, token, score in kept:
        beam = beams[owner]
        grammar = grammars[beam.text]
        sequence, state = _append_forced(grammar, [*beam.tokens, token], grammar.step(beam.state, token))
        expanded.append(Beam(beam.text, sequence, state, score, beam.row))
    return expanded


def _append_forced(grammar: Grammar, tokens: list[int], state: State) -> tuple[list[int], State]:
    """Extend `tokens`, in place, for as long as the grammar allows only one token."""
    while state != DONE:
        options = grammar.options(state)
        if len(options) != 1:
            break
        token = int(options[0])
        tokens.append(token)
        state = grammar.step(state, token)
    return tokens, state


def _prune(beams: list[Beam], finished: list[list[Beam]], width: int) -> list[Beam]:
    """Move the finished beams to `finished`, and return each text's `width` best other beams.

    Scores only fall, so a beam that is already below `width` finished ones is dropped.
    """
    running: dict[int, list[Beam]] = defaultdict(list)
    for beam in sorted(beams, key=lambda beam: (beam.text, -beam.log_probability)):
        best = finished[beam.text]
        if beam.state == DONE:
            best.append(beam)
            best.sort(key=lambda beam: -beam.log_probability)
            del best[width:]
        elif len(best) < width or beam.log_probability > best[-1].log_probability:
            running[beam.text].append(beam)
    return [beam for text_beams in running.values() for beam in text_beams[:width]]
