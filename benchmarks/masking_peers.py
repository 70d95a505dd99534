"""Each library's way to mask a batch of scores to a taxonomy's paths, and their times."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import llguidance
import llguidance.hf
import llguidance.torch
import numpy as np
import outlines_core
import outlines_core.kernels.torch as outlines_kernels
import torch
import xgrammar
from timing import medians, seconds
from torch import Tensor
from transformers import PrefixConstrainedLogitsProcessor

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor

ROWS = 128
ROUNDS = 5
XGRAMMAR_NODE_LIMIT = 20_000
"""From this many nodes on, xgrammar takes minutes to compile a taxonomy."""

Masker = Callable[[Tensor, Tensor], Tensor]
"""Takes `[rows, length]` ids that start with a one-token prompt, and masks `[rows, vocabulary]`."""
Peer = Callable[[], Masker]
"""Is built once for a taxonomy, and starts a fresh masker for each generation."""


def compare(taxonomy: Taxonomy, tokenizer: Any) -> dict[str, float]:
    """Each library's median milliseconds per step."""
    leaves = np.random.default_rng(0).choice(np.flatnonzero(taxonomy.is_leaf), ROWS)
    paths = [taxonomy.path(leaf) for leaf in leaves]
    texts = [f"Label {' > '.join(path)}{tokenizer.eos_token}" for path in paths]
    ids = tokenizer(texts, padding=True, return_tensors="pt")["input_ids"]
    scores = torch.randn(ROWS, len(tokenizer))

    # A peer that would take minutes to compile the whole taxonomy gets only the rows' own paths.
    own_paths = Taxonomy.from_paths(paths)
    for_xgrammar = taxonomy if len(taxonomy) < XGRAMMAR_NODE_LIMIT else own_paths
    ours = TaxonomyLogitsProcessor(taxonomy, tokenizer)
    libraries: dict[str, Peer] = {
        "hidec": lambda: ours,
        "floor": floor(ours, ids, scores),
        "prefix processor": prefix_processor(taxonomy, tokenizer),
        "xgrammar": with_xgrammar(for_xgrammar, tokenizer, ROWS),
        "llguidance": with_llguidance(taxonomy, tokenizer, ROWS),
        "outlines-core": with_outlines(own_paths, tokenizer, ROWS),
    }
    time_peer = partial(milliseconds_per_step, ids=ids, scores=scores)
    contenders = {name: partial(time_peer, peer) for name, peer in libraries.items()}
    return medians(contenders, ROUNDS)


def milliseconds_per_step(peer: Peer, ids: Tensor, scores: Tensor) -> float:
    """`ids` is `[rows, length]` and `scores` is `[rows, vocabulary]`."""
    mask = peer()
    scratch = torch.empty_like(scores)
    lengths = range(1, ids.shape[1])
    total = 0.0
    for length in lengths:
        prefixes = ids[:, :length].contiguous()
        scratch.copy_(scores)
        total += seconds(partial(mask, prefixes, scratch))
    return 1000 * total / len(lengths)


def floor(ours: Masker, ids: Tensor, scores: Tensor) -> Peer:
    """The least work possible: one fill and one scatter, with the allowed tokens known beforehand."""
    allowed_at_length = {}
    for length in range(1, ids.shape[1]):
        is_allowed = ours(ids[:, :length], scores).flatten().isfinite()
        allowed_at_length[length] = is_allowed.nonzero().squeeze(1)

    def mask(prefixes: Tensor, scores: Tensor) -> Tensor:
        allowed = allowed_at_length[prefixes.shape[1]]
        return torch.full_like(scores, -torch.inf).put_(allowed, scores.take(allowed))

    return lambda: mask


def leaf_texts(taxonomy: Taxonomy) -> list[str]:
    leaves = np.flatnonzero(taxonomy.is_leaf).tolist()
    return [" " + " > ".join(taxonomy.path(leaf)) for leaf in leaves]


def prefix_processor(taxonomy: Taxonomy, tokenizer: Any) -> Peer:
    """transformers' own processor, over a trie of dictionaries."""
    trie: dict[int, Any] = {}
    for tokens in tokenizer(leaf_texts(taxonomy))["input_ids"]:
        place = trie
        for token in [*tokens, tokenizer.eos_token_id]:
            place = place.setdefault(token, {})

    def allowed(batch_id: int, row: Tensor) -> list[int]:
        place = trie
        for token in row.tolist()[1:]:
            place = place.get(token, {})
        return list(place) or [tokenizer.eos_token_id]

    return lambda: PrefixConstrainedLogitsProcessor(allowed, num_beams=1)


def with_xgrammar(taxonomy: Taxonomy, tokenizer: Any, rows: int) -> Peer:
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer))
    grammar = compiler.compile_grammar(_ebnf(taxonomy))
    bits = xgrammar.allocate_token_bitmask(rows, len(tokenizer))

    def start() -> Masker:
        matchers = [xgrammar.GrammarMatcher(grammar) for _ in range(rows)]

        def mask(ids: Tensor, scores: Tensor) -> Tensor:
            for row, token in _unfinished(ids, tokenizer):
                if token is not None and not matchers[row].accept_token(token):
                    raise RuntimeError("xgrammar refused a valid path")
                matchers[row].fill_next_token_bitmask(bits, row)
            xgrammar.apply_token_bitmask_inplace(scores, bits)
            return scores

        return mask

    return start


def with_llguidance(taxonomy: Taxonomy, tokenizer: Any, rows: int) -> Peer:
    limits = llguidance.LLParserLimits(
        initial_lexer_fuel=10**10,
        max_lexer_states=10**7,
        max_grammar_size=10**8,
    )
    grammar = llguidance.LLMatcher.grammar_from_regex(_regex(taxonomy))
    template = llguidance.LLMatcher(llguidance.hf.from_tokenizer(tokenizer), grammar, limits=limits)
    bits = llguidance.torch.allocate_token_bitmask(rows, len(tokenizer))

    def start() -> Masker:
        matchers = [template.deep_copy() for _ in range(rows)]

        def mask(ids: Tensor, scores: Tensor) -> Tensor:
            for row, token in _unfinished(ids, tokenizer):
                if token is not None and not matchers[row].consume_token(token):
                    raise RuntimeError(matchers[row].get_error())
                llguidance.torch.fill_next_token_bitmask(matchers[row], bits, row)
            llguidance.torch.apply_token_bitmask_inplace(scores, bits)
            return scores

        return mask

    return start


def with_outlines(taxonomy: Taxonomy, tokenizer: Any, rows: int) -> Peer:
    # Tokens that occur in no path never match, and would only slow the indexing.
    spellings: dict[str, list[int]] = {}
    all_paths = "\n".join(leaf_texts(taxonomy))
    for token in set(range(len(tokenizer))) - {tokenizer.eos_token_id}:
        text = tokenizer.decode([token])
        if text in all_paths:
            spellings.setdefault(text, []).append(token)
    vocabulary = outlines_core.Vocabulary(tokenizer.eos_token_id, spellings)
    index = outlines_core.Index(_regex(taxonomy), vocabulary)
    bits = torch.cat([outlines_kernels.allocate_token_bitmask(len(tokenizer)) for _ in range(rows)])
    row_bits = bits.split(1)

    def start() -> Masker:
        guides = [outlines_core.Guide(index) for _ in range(rows)]

        def mask(ids: Tensor, scores: Tensor) -> Tensor:
            for row, token in _unfinished(ids, tokenizer):
                if token is not None:
                    guides[row].advance(token, return_tokens=False)
                outlines_kernels.fill_next_token_bitmask(guides[row], row_bits[row])
            outlines_kernels.apply_token_bitmask_inplace(scores, bits)
            return scores

        return mask

    return start


def _unfinished(ids: Tensor, tokenizer: Any) -> list[tuple[int, int | None]]:
    """Each row that has not ended, with its newest token. At the first step that is `None`."""
    newest = ids[:, -1].tolist() if ids.shape[1] > 1 else [None] * len(ids)
    return [(row, token) for row, token in enumerate(newest) if token != tokenizer.eos_token_id]


def _children(taxonomy: Taxonomy, node: int) -> list[int]:
    _, children = taxonomy.children_of(np.array([node]))
    return children.tolist()


def _ebnf(taxonomy: Taxonomy) -> str:
    """A grammar of the leaves' paths, with one rule per inner node."""
    rules = [f'root ::= " " n{taxonomy.root}']
    for node in np.flatnonzero(~taxonomy.is_leaf).tolist():
        options = []
        for child in _children(taxonomy, node):
            name = json.dumps(taxonomy.names[child], ensure_ascii=False)
            options.append(name if taxonomy.is_leaf[child] else f'{name} " > " n{child}')
        rules.append(f"n{node} ::= {' | '.join(options)}")
    return "\n".join(rules)


def _regex(taxonomy: Taxonomy) -> str:
    """A regular expression of the leaves' paths, built from the leaves upwards."""
    patterns: dict[int, str] = {}

    def any_child(node: int) -> str:
        options = "|".join(patterns[child] for child in _children(taxonomy, node))
        return f"(?:{options})"

    for node in reversed(np.concatenate(taxonomy.layers).tolist()):
        name = re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", taxonomy.names[node])
        patterns[node] = name if taxonomy.is_leaf[node] else f"{name} > {any_child(node)}"
    return " " + any_child(taxonomy.root)
