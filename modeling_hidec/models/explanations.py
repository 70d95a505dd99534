"""The words behind each node of an answer.

A token's relevance is its encoder state times the gradient of the node's log-score with respect to that state. This
covers every way in which the text reaches the score, the decoder's attention as well as the pooled text. The
lexical channel's features are weighed in the same way, and each is shared among its tokens.

Attention weights would not serve: after the warm start, most of the score comes from the pooled text.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from constrained_generation.arrays import Floats, Ints
from constrained_generation.errors import HidecError
from modeling_hidec.core.batching import sorted_batches
from modeling_hidec.core.decisions import Answer, Step, Word
from modeling_hidec.core.text import traced
from modeling_hidec.models.records import EncodedBatch

MOST_WORDS = 5
LEAST_PAIRS_AT_ONCE = 32
_CORE = re.compile(r"\w.*\w|\w|[^\x00-\x7f\s]+", re.DOTALL)
"""A word without the punctuation around it, or symbols such as emoji."""


class _Span(NamedTuple):
    """A word that the model reads."""

    start: int
    end: int
    tokens: list[int]


def add_explanations(
    model: Any, texts: Sequence[str], answers: list[list[Answer]], routes: list[list[list[int]]]
) -> None:
    """Give each answer its `explanation`. `routes` holds, per text and answer, the nodes from the top level down."""
    if not model.tokenizer.is_fast:
        raise HidecError("Explanations need a tokenizer that reports offsets, and this model's does not.")
    taxonomy = model.taxonomy
    answered = np.array([row for row, own in enumerate(routes) if own], np.int64)
    tokens = model.tokenize([texts[row] for row in answered])
    lengths = np.minimum([len(ids) for ids in tokens], model.config.max_tokens)
    for batch in sorted_batches(lengths, model.on_cpu):
        rows = answered[batch]
        pairs = [(place, node) for place, row in enumerate(rows) for node in set().union(*routes[row])]
        places, nodes = np.array(pairs).T
        relevance = dict(zip(pairs, _relevance(model, [tokens[at] for at in batch], places, nodes), strict=True))
        for place, row in enumerate(rows):
            spans = _spans(model, texts[row])
            for answer, route in zip(answers[row], routes[row], strict=True):
                answer["explanation"] = []
                for node in route:
                    words = _strongest(texts[row], spans, relevance[place, node])
                    answer["explanation"].append(Step(id=taxonomy.ids[node], name=taxonomy.names[node], words=words))


def _relevance(model: Any, tokens: list[list[int]], rows: Ints, nodes: Ints) -> Floats:
    """`[pairs, length]` for the (row, node) pairs. The encoder runs once, and needs no backward pass."""
    relevance = np.zeros((len(rows), max(map(len, tokens))))
    with torch.inference_mode(False), model.inference():
        inputs = model.inputs_of(tokens)
        batch = model.encode(**inputs)
        read = batch.mask.shape[1]
        if "lexical_ids" in inputs:  # In a text that was cut, other tokens stand where the closing ones were put.
            read -= model.closing_tokens
        chunks = math.ceil(len(rows) / max(len(tokens), LEAST_PAIRS_AT_ONCE))
        for chunk in np.array_split(np.arange(len(rows)), chunks):
            own = rows[chunk]
            states = batch.states[own].requires_grad_()
            bag = batch.bag.take(own) if batch.bag else None
            values = torch.tensor(bag.values if bag else [], dtype=torch.float32, device=model.device).requires_grad_()
            with torch.enable_grad():
                letters = batch.letters and [batch.letters[row] for row in own]
                part = EncodedBatch(states, batch.mask[own], bag, values, letters)
                total = model.summed_log_scores(part, nodes[chunk])
            by_state, by_value = torch.autograd.grad(total, [states, values], allow_unused=True)
            relevance[chunk, :read] = (by_state.float() * states.float()).sum(-1)[:, :read].cpu().numpy()
            if bag:
                by_feature = by_value.cpu().numpy() * bag.values
                by_token = bag.spread([tokens[row] for row in own], model.config.lexicon_shape.vocabulary, by_feature)
                relevance[chunk, : by_token.shape[1]] += by_token
    return relevance


def _spans(model: Any, given: str) -> list[_Span]:
    """The offsets point into the text as it was given."""
    text, places = traced(given, model.spelling.steps() if model.spelling else ())
    most = model.config.read_tokens
    [encoding] = model.encode_read_parts(lambda parts: model.call_tokenizer(parts, most).encodings, [text], most)
    tokens_by_word = defaultdict(list)
    for token, word in enumerate(encoding.word_ids):
        if word is not None:
            tokens_by_word[word].append(token)
    offsets = encoding.offsets
    tokens_by_place: dict[tuple[int, int], list[int]] = defaultdict(list)  # An abbreviation may be several words.
    for tokens in tokens_by_word.values():
        start, _ = offsets[tokens[0]]
        _, end = offsets[tokens[-1]]
        if core := _CORE.search(text, start, end):
            tokens_by_place[places[core.start()][0], places[core.end() - 1][1]] += tokens
    return [_Span(start, end, tokens) for (start, end), tokens in tokens_by_place.items()]


def _strongest(text: str, spans: list[_Span], relevance: Floats) -> list[Word]:
    """A word's weight is its share of all that speaks for the node."""
    sums = np.array([relevance[span.tokens].sum() for span in spans], np.float64).clip(min=0)
    words = []
    for index in np.argsort(-sums, kind="stable")[:MOST_WORDS]:
        if sums[index]:
            start, end, _ = spans[index]
            words.append(Word(word=text[start:end], start=start, end=end, weight=float(sums[index] / sums.sum())))
    return words
