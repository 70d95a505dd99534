"""Each library's way to mask a batch. A peer is built once, and then starts a fresh masker for each generation."""

import json
import re
from collections.abc import Callable
from typing import Any

import llguidance
import llguidance.hf
import llguidance.torch
import numpy as np
import outlines_core
import outlines_core.kernels.torch as outlines_kernels
import torch
import xgrammar
from torch import Tensor
from transformers import PrefixConstrainedLogitsProcessor

from constrained_generation import Taxonomy

Masker = Callable[[Tensor, Tensor], Tensor]
"""(a one-token prompt and what follows it, scores) -> masked scores"""
Peer = Callable[[], Masker]


def leaf_texts(taxonomy: Taxonomy) -> list[str]:
    return [" " + " > ".join(taxonomy.path(leaf)) for leaf in taxonomy.is_leaf.nonzero()[0].tolist()]


def prefix_processor(taxonomy: Taxonomy, tokenizer: Any, rows: int) -> Peer:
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

    return lambda: PrefixConstrainedLogitsProcessor(allowed, 1)


def with_xgrammar(taxonomy: Taxonomy, tokenizer: Any, rows: int) -> Peer:
    rules = [f'root ::= " " n{taxonomy.root}']
    for node in (~taxonomy.is_leaf).nonzero()[0].tolist():
        names = {child: json.dumps(taxonomy.names[child], ensure_ascii=False) for child in _children(taxonomy, node)}
        options = [name if taxonomy.is_leaf[child] else f'{name} " > " n{child}' for child, name in names.items()]
        rules.append(f"n{node} ::= {' | '.join(options)}")
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer))
    grammar, bits = compiler.compile_grammar("\n".join(rules)), xgrammar.allocate_token_bitmask(rows, len(tokenizer))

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
    limits = llguidance.LLParserLimits(initial_lexer_fuel=10**10, max_lexer_states=10**7, max_grammar_size=10**8)
    grammar = llguidance.LLMatcher.grammar_from_regex(_regex(taxonomy))
    first = llguidance.LLMatcher(llguidance.hf.from_tokenizer(tokenizer), grammar, limits=limits)
    bits = llguidance.torch.allocate_token_bitmask(rows, len(tokenizer))

    def start() -> Masker:
        matchers = [first.deep_copy() for _ in range(rows)]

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
    spellings: dict[str, list[int]] = {}
    everything = "\n".join(leaf_texts(taxonomy))
    for token in set(range(len(tokenizer))) - {tokenizer.eos_token_id}:
        if (text := tokenizer.decode([token])) in everything:  # Others never match, and would only slow the indexing.
            spellings.setdefault(text, []).append(token)
    index = outlines_core.Index(_regex(taxonomy), outlines_core.Vocabulary(tokenizer.eos_token_id, spellings))
    bits = torch.cat([outlines_kernels.allocate_token_bitmask(len(tokenizer)) for _ in range(rows)])
    own_bits = bits.split(1)

    def start() -> Masker:
        guides = [outlines_core.Guide(index) for _ in range(rows)]

        def mask(ids: Tensor, scores: Tensor) -> Tensor:
            for row, token in _unfinished(ids, tokenizer):
                if token is not None:
                    guides[row].advance(token, return_tokens=False)
                outlines_kernels.fill_next_token_bitmask(guides[row], own_bits[row])
            outlines_kernels.apply_token_bitmask_inplace(scores, bits)
            return scores

        return mask

    return start


def _unfinished(ids: Tensor, tokenizer: Any) -> list[tuple[int, int | None]]:
    """(row, its newest token, or `None` at the first step)"""
    last = ids[:, -1].tolist() if ids.shape[1] > 1 else [None] * len(ids)
    return [(row, token) for row, token in enumerate(last) if token != tokenizer.eos_token_id]


def _children(taxonomy: Taxonomy, node: int) -> list[int]:
    return taxonomy.children_of(np.array([node]))[1].tolist()


def _regex(taxonomy: Taxonomy) -> str:
    patterns: dict[int, str] = {}
    for node in np.concatenate([[taxonomy.root], *taxonomy.layers])[::-1].tolist():
        below = "|".join(patterns[child] for child in _children(taxonomy, node))
        name = "" if node == taxonomy.root else re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", taxonomy.names[node])
        patterns[node] = f" (?:{below})" if node == taxonomy.root else f"{name} > (?:{below})" if below else name
    return patterns[taxonomy.root]
