"""The product of queries and label vectors, whose cost follows the pairs and not the taxonomy."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Ints

MOST_CELLS_PER_PAIR = 128
"""One product of all queries and vectors is quickest, until it computes more than this many cells for each one used."""
PAIRS_AT_ONCE = 16_384


class Pairs(NamedTuple):
    """Pairs of a query and a row of a table. They are built on the CPU, and must be moved to the queries' device."""

    rows: Tensor
    """`[vectors]`: the rows to look up."""
    owners: Tensor
    """`[pairs]`: each pair's query."""
    columns: Tensor
    """`[pairs]`: each pair's position in `rows`."""

    @classmethod
    def of(cls, owners: Ints, rows: Ints) -> Self:
        distinct, columns = np.unique(rows, return_inverse=True)
        return cls._make(map(torch.from_numpy, (distinct, owners, columns)))

    def products(self, queries: Tensor, table: Callable[[Tensor], Tensor]) -> Tensor:
        """`[pairs]`: `queries[owner] . table(row)`, in full precision."""
        vectors = table(self.rows).float()
        with torch.autocast(queries.device.type, enabled=False):
            if len(queries) * len(vectors) <= MOST_CELLS_PER_PAIR * len(self.owners):
                return (queries @ vectors.T).flatten().index_select(0, self.owners * len(vectors) + self.columns)
            products = []
            for owners, columns in zip(
                self.owners.split(PAIRS_AT_ONCE), self.columns.split(PAIRS_AT_ONCE), strict=True
            ):
                products.append((queries.index_select(0, owners) * vectors.index_select(0, columns)).sum(-1))
            return torch.cat(products)
