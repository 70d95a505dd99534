"""The product of queries and label vectors, whose cost follows the pairs and not the taxonomy."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Ints

FEW_PAIRS = 128
MOST_CELLS_PER_PAIR = 128
"""One product of all queries and vectors is quickest, until it computes more than this many cells for each one used."""
PAIRS_AT_ONCE = 16_384


def pair_products(queries: Tensor, table: Callable[[Tensor], Tensor], owners: Ints, rows: Ints) -> Tensor:
    """`queries[owner] . table(row)` for each pair of `owners` and `rows`, in full precision."""
    index = partial(torch.as_tensor, device=queries.device)
    if len(rows) <= FEW_PAIRS:
        return (queries.index_select(0, index(owners)) * table(index(rows)).float()).sum(-1)
    distinct, columns = np.unique(rows, return_inverse=True)
    vectors = table(index(distinct)).float()
    with torch.autocast(queries.device.type, enabled=False):
        if len(queries) * len(distinct) <= MOST_CELLS_PER_PAIR * len(rows):
            cells = index(owners * len(distinct) + columns)
            return (queries @ vectors.T).flatten().index_select(0, cells)
        products = []
        for start in range(0, len(rows), PAIRS_AT_ONCE):
            own_queries = queries.index_select(0, index(owners[start : start + PAIRS_AT_ONCE]))
            own_vectors = vectors.index_select(0, index(columns[start : start + PAIRS_AT_ONCE]))
            products.append((own_queries * own_vectors).sum(-1))
        return torch.cat(products)
