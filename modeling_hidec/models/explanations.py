"""The words behind each node of an answer.

A token's relevance is its encoder state times the gradient of the node's log-score with respect to that state. This
covers every way in which the text reaches the score, the decoder's attention as well as the pooled text. The
lexical channel's features are weighed in the same way, and each is shared among its tokens.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from constrained_generation.arrays import Floats, Ints
from constrained_generation.errors import HidecError
from modeling_hidec.inference.batching import sorted_batches
from modeling_hidec.inference.decisions import Answer, Step, Word
from modeling_hidec.models.tensors import EncodedBatch

MOST_WORDS = 5
_CORE = re.compile(r"\w.*\w|\w|[^\x00-\x7f\s]+", re.DOTALL)
"""A word without the punctuation around it, or symbols such as emoji."""


def add_explanations(
    model: Any, texts: Sequence[str], answers: list[list[Answer]], routes: list[list[list[int]]]
) -> None:
    """Give each answer its `explanation`. `routes` holds, per text and answer, the nodes from the top level down."""
    if not model.tokenizer.is_fast:
        raise HidecError("Explanations need a tokenizer that reports offsets, and this model's does not.")
    answered = np.array([row for row, own in enumerate(routes) if own], np.int64)
    tokens, taxonomy = model.tokenize([texts[row] for row in answered]), model.taxonomy
    for batch in sorted_batches(np.minimum([len(ids) for ids in tokens], model.config.max_tokens), model.on_cpu):
        pairs = [(at, node) for at, row in enumerate(answered[batch]) for node in set().union(*routes[row])]
        relevance = _relevance(model, [tokens[at] for at in batch], *np.array(pairs).T)
        by_pair = dict(zip(pairs, relevance, strict=True))
        for at, row in enumerate(answered[batch]):
            words = _words(model, texts[row])
            for answer, route in zip(answers[row], routes[row], strict=True):
                answer["explanation"] = [
                    Step(id=taxonomy.ids[n], name=taxonomy.names[n], words=_best(texts[row], words, by_pair[at, n]))
                    for n in route
                ]


def _relevance(model: Any, tokens: list[list[int]], rows: Ints, nodes: Ints) -> Floats:
    """`[pairs, length]` for the (row, node) pairs. The encoder runs once, and needs no backward pass."""
    relevance = np.zeros((len(rows), max(map(len, tokens))))
    with torch.inference_mode(False), model.inference():
        inputs = model.collate([{"input_ids": ids} for ids in tokens])
        text = model.encode(**{name: value.to(model.device) for name, value in inputs.items()})
        read = text.mask.shape[1] - (model.closing_tokens if "lexical_ids" in inputs else 0)
        for chunk in np.array_split(np.arange(len(rows)), -(-len(rows) // max(len(tokens), 32))):
            states, bag = text.states[rows[chunk]].requires_grad_(), text.bag and text.bag.take(rows[chunk])
            values = torch.tensor(bag.values if bag else [], dtype=torch.float32, device=model.device).requires_grad_()
            with torch.enable_grad():
                total = model.summed_log_scores(EncodedBatch(states, text.mask[rows[chunk]], bag, values), nodes[chunk])
            by_state, by_value = torch.autograd.grad(total, [states, values], allow_unused=True)
            relevance[chunk, :read] = (by_state.float() * states.float()).sum(-1)[:, :read].cpu().numpy()
            if bag:
                texts = [tokens[row] for row in rows[chunk]]
                words = bag.spread(texts, model.config.lexical_size[0], by_value.cpu().numpy() * bag.values)
                relevance[chunk, : words.shape[1]] += words
    return relevance


def _words(model: Any, text: str) -> list[tuple[int, int, list[int]]]:
    """(start, end, tokens) of each word that the model reads."""
    most = model.config.read_tokens
    [encoding] = model.encode_beginnings(lambda parts: model.call_tokenizer(parts, most).encodings, [text], most)
    members: dict[int, list[int]] = {}
    for token, word in enumerate(encoding.word_ids):
        if word is not None:
            members.setdefault(word, []).append(token)
    offsets = encoding.offsets
    cores = [(_CORE.search(text, offsets[own[0]][0], offsets[own[-1]][1]), own) for own in members.values()]
    return [(*core.span(), own) for core, own in cores if core]


def _best(text: str, words: list[tuple[int, int, list[int]]], relevance: Floats) -> list[Word]:
    """A word's weight is its share of all that speaks for the node."""
    sums = np.array([relevance[own].sum() for _, _, own in words], np.float64).clip(min=0)
    best = [(*words[at][:2], sums[at] / sums.sum()) for at in np.argsort(-sums, kind="stable")[:MOST_WORDS] if sums[at]]
    return [Word(word=text[start:end], start=start, end=end, weight=float(weight)) for start, end, weight in best]
