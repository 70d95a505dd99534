"""Milliseconds to mask one step of 128 rows, beside the peers.

Run `python benchmarks/mask_speed.py TAXONOMY...`, with the `bench` extra. The rows follow random
paths in GPT-2's tokens. The grammar libraries may change the scores in place, which saves them a copy.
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

ROWS = 128
ROUNDS = 5
XGRAMMAR_NODE_LIMIT = 20_000
"""From this many nodes on, xgrammar takes minutes to compile a taxonomy."""


def milliseconds_per_step(peer: peers.Peer, ids: Tensor, scores: Tensor) -> float:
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


def floor(ours: peers.Masker, ids: Tensor, scores: Tensor) -> peers.Peer:
    """The least work possible: one fill and one scatter, with the allowed tokens known beforehand."""
    allowed_at_length = {}
    for length in range(1, ids.shape[1]):
        is_allowed = ours(ids[:, :length], scores).flatten().isfinite()
        allowed_at_length[length] = is_allowed.nonzero().squeeze(1)

    def mask(prefixes: Tensor, scores: Tensor) -> Tensor:
        allowed = allowed_at_length[prefixes.shape[1]]
        return torch.full_like(scores, -torch.inf).put_(allowed, scores.take(allowed))

    return lambda: mask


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
    libraries: dict[str, peers.Peer] = {
        "hidec": lambda: ours,
        "floor": floor(ours, ids, scores),
        "prefix processor": peers.prefix_processor(taxonomy, tokenizer),
        "xgrammar": peers.with_xgrammar(for_xgrammar, tokenizer, ROWS),
        "llguidance": peers.with_llguidance(taxonomy, tokenizer, ROWS),
        "outlines-core": peers.with_outlines(own_paths, tokenizer, ROWS),
    }
    time_peer = partial(milliseconds_per_step, ids=ids, scores=scores)
    contenders = {name: partial(time_peer, peer) for name, peer in libraries.items()}
    return medians(contenders, ROUNDS)


def main() -> None:
    keep_allocator_warm()
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2", pad_token="<|endoftext|>")
    for file in map(Path, sys.argv[1:]):
        times = compare(Taxonomy.from_file(file), tokenizer)
        print(file)
        for name, milliseconds in times.items():
            ratio = milliseconds / times["hidec"]
            print(f"  {name}: {milliseconds:.2f} ms ({ratio:.2f}x)", flush=True)


if __name__ == "__main__":
    main()
