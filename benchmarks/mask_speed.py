"""Milliseconds to mask one step of 128 rows, beside the peers: `python benchmarks/mask_speed.py TAXONOMY...`.

Needs the `bench` extra. The rows follow random paths in GPT-2's tokens. The grammar libraries may change the
scores in place, which saves them a copy.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import masking_peers as peers
import numpy as np
import torch
from timing import keep_allocator_warm, medians, seconds
from torch import Tensor
from transformers import AutoTokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor

ROWS, ROUNDS, SLOW_TO_COMPILE = 128, 5, 20_000


def per_step(peer: peers.Peer, ids: Tensor, scores: Tensor) -> float:
    mask, total, scratch = peer(), 0.0, torch.empty_like(scores)
    for length in range(1, ids.shape[1]):
        total += seconds(partial(mask, ids[:, :length].contiguous(), scratch.copy_(scores)))
    return 1000 * total / (ids.shape[1] - 1)


def floor(ours: peers.Masker, ids: Tensor, scores: Tensor) -> peers.Peer:
    """One fill and one scatter, with the allowed places known beforehand."""
    places = {n: ours(ids[:, :n], scores).flatten().isfinite().nonzero()[:, 0] for n in range(1, ids.shape[1])}
    return lambda: (
        lambda seen, x: torch.full_like(x, -torch.inf).put_(places[seen.shape[1]], x.take(places[seen.shape[1]]))
    )


def compare(taxonomy: Taxonomy, tokenizer: Any) -> dict[str, float]:
    paths = [taxonomy.path(leaf) for leaf in np.random.default_rng(0).choice(taxonomy.is_leaf.nonzero()[0], ROWS)]
    texts = [f"Label {' > '.join(path)}{tokenizer.eos_token}" for path in paths]
    ids, scores = tokenizer(texts, padding=True, return_tensors="pt")["input_ids"], torch.randn(ROWS, len(tokenizer))
    ours = TaxonomyLogitsProcessor(taxonomy, tokenizer)
    these = Taxonomy.from_paths(paths)  # An easier task, for a peer that would take minutes to compile the whole.
    contenders: dict[str, peers.Peer] = {
        "hidec": lambda: ours,
        "floor": floor(ours, ids, scores),
        "prefix processor": peers.prefix_processor(taxonomy, tokenizer, ROWS),
        "xgrammar": peers.with_xgrammar(taxonomy if len(taxonomy) < SLOW_TO_COMPILE else these, tokenizer, ROWS),
        "llguidance": peers.with_llguidance(taxonomy, tokenizer, ROWS),
        "outlines-core": peers.with_outlines(these, tokenizer, ROWS),
    }
    return medians({name: partial(per_step, peer, ids, scores) for name, peer in contenders.items()}, ROUNDS)


def main() -> None:
    keep_allocator_warm()
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2", pad_token="<|endoftext|>")
    for file in map(Path, sys.argv[1:]):
        times = compare(Taxonomy.from_file(file), tokenizer)
        print(
            file,
            *(f"{name}: {ms:.2f} ms ({ms / times['hidec']:.2f}x)" for name, ms in times.items()),
            sep="\n  ",
            flush=True,
        )


if __name__ == "__main__":
    main()
