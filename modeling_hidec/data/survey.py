"""What a sample of rows shows about texts and labels, on top of the profile of its columns.

One measure does most of the work: how much more often than chance certain pairs of rows have the same cell. Rows with
similar texts share a label, but not a status or an agent. Rows with one intent share their category.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.files.profile import MOST, Kind, Profile
from constrained_generation.files.table import PROFILE_ROWS
from constrained_generation.files.text import clean
from modeling_hidec.data.column_names import Role, role_of
from modeling_hidec.data.rows import Record, Records, cell_at

FEW_ROWS = 20
"""In fewer rows, a label need not recur."""
_RUN = 20
"""Rows are sampled in runs, which show row numbers, and the repeats in a sorted table."""
_COMPARED_ROWS = 500
_NEIGHBOURS = 3
_NEAR = 20
_CHARACTERS = 500
"""A cell is judged by this many."""
_PIECE_BREAK = re.compile(r"[,;|>\n]")
_IDENTIFIER = re.compile(r"[!-~]*[@/.\d][!-~]*\w")
_TOKEN = re.compile(r"[\u2e80-\u9fff]|[^\x00-\x40\x5b-\x60\x7b-\xbf]{2,6}")
"""A Chinese character, or a few letters of a word."""


class Agreement(NamedTuple):
    share: float = 0.0
    """Cohen's kappa: 1 if each pair of rows agrees, and 0 if no more do than by chance."""
    error: float = 1.0
    """How far chance alone moves the share."""

    @classmethod
    def of(cls, alike: float, chance: float, pairs: float) -> "Agreement":
        if chance > 0.999:
            return cls()
        return cls(float((alike - chance) / (1 - chance)), float(np.sqrt(chance / (1 - chance) / pairs) + 1 / pairs))

    @property
    def is_shown(self) -> bool:
        return self.share > 0.05 + 3 * self.error

    def outdoes(self, other: "Agreement") -> bool:
        """Whether this is plain, and the other may well be nothing."""
        return self.is_shown and other.share < min(0.05 + 2 * other.error, self.share - 2 * other.error)


class Spread:
    """Keeps a sample from the whole length of a stream of rows, since tables are often sorted."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, Record]] = []
        self._numbers = count()
        self._stride = _RUN

    def watch(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            number = next(self._numbers)
            if number % self._stride < _RUN:
                self._kept.append((number, record))
                if len(self._kept) > PROFILE_ROWS:
                    self._stride *= 2
                    self._kept = [kept for kept in self._kept if kept[0] % self._stride < _RUN]
            yield record

    @property
    def sample(self) -> list[Record]:
        return [record for _, record in self._kept]


class Survey:
    """The columns of a table that its format leaves free, with the keys of the objects in its cells."""

    def __init__(self, table: Records) -> None:
        self.table = table
        self.columns = _free_columns(table)
        rows = [tuple(_as_text(cell_at(row, column)) for column in self.columns) for _, row in table.sample]
        if len(distinct := dict.fromkeys(rows)) >= FEW_ROWS:  # Copies of a row would make each column go with its text.
            rows = list(distinct)
        self.is_small = len(rows) < FEW_ROWS
        self.profile = Profile({column: [row[at] for row in rows] for at, column in enumerate(self.columns)})
        self.pieces = cache(self._pieces)
        self.novelty = cache(self._novelty)
        self.goes_with = cache(self._goes_with)
        self._neighbours = cache(self._find_neighbours)
        self._numbers = cache(self._number_cells)
        self._order = np.random.default_rng(0).permutation(len(rows))  # Tables are often sorted.

    def is_varied(self, column: str) -> bool:
        """Whether most cells are new, as texts are."""
        return self.novelty(column) > 0.5

    def is_next(self, column: str, after: str) -> bool:
        return self.columns.index(column) == self.columns.index(after) + 1

    def are_near(self, one: str, other: str) -> bool:
        """Among hundreds of columns, only these are compared."""
        return abs(self.columns.index(one) - self.columns.index(other)) <= _NEAR

    def holds_identifiers(self, column: str) -> bool:
        """Codes, email addresses, handles or the names of files."""
        cells = self.profile[column]
        unspaced = sum(len(cell) < 100 and bool(_IDENTIFIER.fullmatch(cell)) for cell in cells.counts)
        return cells.holds_codes or unspaced * 2 > len(cells.counts)

    def holds_paths(self, column: str) -> bool:
        """HTML has `>` too, but not without `<`."""
        cells = self.profile[column].counts
        paths = sum((">" in cell or "::" in cell) and "<" not in cell and "\n>" not in cell for cell in cells)
        return paths * 2 > len(cells)

    def is_compound(self, column: str) -> bool:
        """Whether it holds paths, lists or objects."""
        cells = self.profile[column].counts
        lists = sum(cell.startswith(("['", '["', "[[", "[{", "{")) for cell in cells)
        return lists * 2 > len(cells) or self.holds_paths(column)

    def _goes_with(self, columns: tuple[str, ...], text: str) -> Agreement:
        """How far rows with similar cells in `text` have the same cells in `columns`."""
        if self.is_small or not columns or not {*columns, text}.issubset(self.columns):
            return Agreement()
        cells = zip(*map(self.pieces, columns), strict=True)
        vectors = _unit_vectors([frozenset().union(*pieces) for pieces in cells], weigh_rare=False)
        pairs = self._neighbours(text)
        pairs = pairs[(np.diff(vectors.indptr) > 0)[pairs].all(axis=1)]
        if not len(pairs):
            return Agreement()
        alike = vectors[pairs[:, 0]].multiply(vectors[pairs[:, 1]]).sum() / len(pairs)
        return Agreement.of(alike, np.square(vectors[np.unique(pairs)].mean(axis=0)).sum(), len(pairs))

    def follows_from(self, upper: str, lower: str) -> Agreement:
        """How far rows with the same cell in `lower` have the same in `upper`.

        Each value of `lower` counts alike, so that an `Other` below every parent does not hide the levels.
        """
        cells = np.stack([self._numbers(lower), self._numbers(upper)])[:, self._order]
        cells = cells[:, cells.all(axis=0)]
        below, above = cells[:, cells[0].argsort(kind="stable")]
        is_pair = below[:-1] == below[1:]
        values, ones, others = below[1:][is_pair], above[:-1][is_pair], above[1:][is_pair]
        if not len(values):
            return Agreement()
        weights = 1 / np.bincount(values)[values]
        weights /= weights.sum()
        chance = np.square(np.bincount(np.concatenate([ones, others]), np.tile(weights / 2, 2))).sum()
        return Agreement.of(weights[ones == others].sum(), chance, 1 / np.square(weights).sum())

    def are_twins(self, one: str, other: str) -> bool:
        """Whether the columns say the same, as a code and its name do."""
        fewer, more = sorted(len(self.profile[column].counts) for column in (one, other))
        if fewer < 0.8 * more or not self.are_near(one, other):
            return False
        ways = [self.follows_from(one, other), self.follows_from(other, one)]
        are_many = fewer > FEW_ROWS and self.profile[one].filled > more + 1  # Then a few repeats are no chance.
        return all(way.share > MOST and (way.is_shown or are_many) for way in ways)

    def _pieces(self, column: str) -> list[frozenset[str]]:
        """What each cell holds, if it is several labels or a path."""
        split = {"": frozenset[str]()}
        for cell in self.profile[column].counts:
            parts = [cell] if "<" in cell else _PIECE_BREAK.split(cell)
            parts = [f"{column}={cell}"] if self.profile[column].kind is Kind.FLAG else parts
            split[cell] = frozenset(part.strip("[]'\" ") for part in parts) - {""}
        return [split[cell] for cell in self.profile[column].cells]

    def _novelty(self, column: str) -> float:
        """The share of the filled cells with a piece that no other has. It is near 1 for texts, and 0 for labels."""
        cells = list(filter(None, self.pieces(column)))
        for usual, times in Counter(cells).most_common(1):
            if times * 3 > len(cells) >= times + FEW_ROWS:  # It may stand for a blank, as `No description` does.
                cells = [cell for cell in cells if cell != usual]
        counts = Counter(piece for cell in cells for piece in cell)
        return sum(any(counts[piece] == 1 for piece in cell) for cell in cells) / max(len(cells), 1)

    def _find_neighbours(self, column: str) -> np.ndarray:
        """Some rows, each with those whose texts are most like its own, by TF-IDF."""
        vectors = _unit_vectors([tokens_of(cell) for cell in self.profile[column].cells], weigh_rare=True)[self._order]
        likeness = (vectors[:_COMPARED_ROWS] @ vectors.T).toarray()
        np.fill_diagonal(likeness, 0)
        nearest = np.argpartition(-likeness, _NEIGHBOURS)[:, :_NEIGHBOURS]
        rows, ranks = np.nonzero(np.take_along_axis(likeness, nearest, axis=1))
        return np.unique(np.sort(self._order[np.stack([rows, nearest[rows, ranks]], axis=1)]), axis=0)

    def _number_cells(self, column: str) -> np.ndarray:
        """The same number for the same cell in any case, and 0 for a blank."""
        numbers = {"": 0}
        return np.array([numbers.setdefault(cell.casefold(), len(numbers)) for cell in self.profile[column].cells])


def tokens_of(text: str) -> set[str]:
    return set(_TOKEN.findall(text.casefold()))


def first_token(text: str) -> str:
    return next(iter(_TOKEN.findall(text[:20].casefold())), text)


def _unit_vectors(rows: Sequence[Collection[str]], weigh_rare: bool) -> Any:
    from scipy.sparse import csr_array  # Slow to import, and a table with plain names does without it.

    numbers: dict[str, int] = {}
    items = np.array([numbers.setdefault(item, len(numbers)) for row in rows for item in sorted(row)], dtype=int)
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    weights = np.log((len(rows) + 1) / np.bincount(items)[items]) if weigh_rare else np.ones(len(items))
    weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
    return csr_array((weights.astype(np.float32), (owners, items)), shape=(len(rows), len(numbers) + 1))


def _free_columns(table: Records) -> list[str]:
    """An object gives way to its keys, unless it is named like labels. An earlier answer of hidec is no label."""
    taken = {*table.layout.bookkeeping, *table.layout.unpacked}
    columns = [column for column in table.columns if column not in taken and not column.startswith("predicted_")]
    for key in table.nested_keys:
        outer, _, _ = key.rpartition(".")
        holds_objects = outer in columns and all(isinstance(cell, Mapping) for cell in table.values(outer))
        if holds_objects and role_of(outer) is not Role.LABEL:
            columns.append(key)
    opened = {column.rpartition(".")[0] for column in columns if column not in table.columns}
    return [column for column in columns if column not in opened]


def _as_text(cell: Any) -> str:
    return "" if cell is None else clean(str(cell)[:_CHARACTERS])
