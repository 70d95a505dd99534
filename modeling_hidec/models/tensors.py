"""What the networks pass around, and the product of queries and label vectors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Floats, Ints, Tokens
from modeling_hidec.evidence.lexicon import Bag
from modeling_hidec.inference.batching import padded

FEW_PAIRS, PAIRS_AT_ONCE = 128, 16_384


class EncodedBatch(NamedTuple):
    states: Tensor
    """`[rows, length, hidden]`"""
    mask: Tensor
    """`[rows, length]`"""
    bag: Bag | None = None
    """For the lexical channel."""
    bag_values: Tensor | None = None
    """The bag's values again, where a gradient is wanted."""


class CalibrationFeatures(NamedTuple):
    """Candidates, in groups that exclude each other on single-path data. A logit is linear in its features."""

    features: Floats
    """`[candidates, 5]`: the network's logit, and the four of `LexicalScorer.features`."""
    groups: Ints
    shares: Floats
    """The right probability of each."""
    links: tuple[Ints, Ints, Ints] | None = None
    """Where the lexical channel scores each: its row, the parent and the child, which for `[END]` is the parent."""


def pad(rows: Sequence[Tokens], fill: int) -> Tensor:
    return torch.from_numpy(padded(rows, fill))


def pair_products(queries: Tensor, table: Callable[[Tensor], Tensor], owners: Ints, rows: Ints) -> Tensor:
    """`queries[owner] . table(row)` per pair, in full precision: one matrix product, unless most of it is waste."""
    index = partial(torch.as_tensor, device=queries.device)
    if len(rows) <= FEW_PAIRS:
        return (queries.index_select(0, index(owners)) * table(index(rows)).float()).sum(-1)
    distinct, columns = np.unique(rows, return_inverse=True)
    vectors = table(index(distinct)).float()
    with torch.autocast(queries.device.type, enabled=False):
        if len(queries) * len(distinct) <= 128 * len(rows):
            return (queries @ vectors.T).flatten().index_select(0, index(owners * len(distinct) + columns))
        pieces = zip(index(owners).split(PAIRS_AT_ONCE), index(columns).split(PAIRS_AT_ONCE), strict=True)
        return torch.cat([(queries.index_select(0, a) * vectors.index_select(0, b)).sum(-1) for a, b in pieces])
