"""What a table's cells show about its columns, whatever these are called. Taxonomies and labelled data share this."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import cached_property
from itertools import islice, pairwise

from constrained_generation.files.markup import is_uri

MOST = 0.9
"""A fact holds for a column if it holds for this share of its cells. Real files have stray rows."""

_JUDGED_VALUES = 2000
_NUMBER = re.compile(r"(\d+|-1)(\.0)?")
_EXPONENT = r"|-?\d([.,]\d+[Ee][-+]?|[Ee][-+])\d+"
_AMOUNT = re.compile(r"[-+−$€£¥] ?\d[\d.,' ]*|\d[\d.,' ]*(%| ?[$€£¥円])|\d+,\d\d?|\d{1,3}(,\d{3})+\.\d+" + _EXPONENT)
_DATE = re.compile(
    r"((19|20)\d\d[-/.年][01]?\d[-/.月][0-3]?\d日?"
    r"|[0-3]?\d[-/.][0-3]?\d[-/.](19|20)\d\d|[0-3]?\d/[0-3]?\d/\d\d"
    r"|[0-3]?\d[-/ ][^\W\d]{3}[-/ ]\d\d(\d\d)?|[^\W\d]{3,9}\.? [0-3]?\d, (19|20)\d\d)"
    r"(,?[ T]\d\d?:\d\d.{0,20})?|\d\d?:\d\d:\d\d"
)
_CODE = re.compile(
    r"(?!.*[^\W\dA-ZxА-Я_]{4})(?=\S*\d)[\w.:/#*+()–-]+"  # A digit, and no word.
    r"""|="[\d.-]+"|'[A-Z]?\d[\w.-]* *'"""  # Kept as text for a spreadsheet.
    r"|[A-Z]{1,3} \d[\d.-]*"
    r"|[A-Za-z]+:\d{4,}"  # A shortened URI.
    r"|\d[\d.]*( ?[-–] ?| )\d[\d. ]*"  # Groups of digits, or a range.
    r"|[A-ZА-Я]{1,3}\.?|[IVX]{4,5}\.?|[A-Z]{1,3}([.-][A-Z]{1,3})+"
    r"|[^\W\d]{4,12} ([A-ZА-Я]|[IVX]+)"  # Section A
)
_FLAGS = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "y", "n", "x", "ja", "nein", "oui", "non", "sí", "si"}


class Kind(Enum):
    BLANK = "blank"
    FLAG = "flags"
    """Yes or no. Only a column has this kind, since a lone `1` may be anything."""
    DATE = "dates"
    AMOUNT = "amounts"
    """A number with a sign, a currency or a decimal comma. `1.25` may be a code."""
    NUMBER = "whole numbers"
    CODE = "codes"
    URI = "web addresses"
    WORDS = "words"


def kind_of(cell: str) -> Kind:
    if not cell:
        return Kind.BLANK
    if _NUMBER.fullmatch(cell):
        return Kind.NUMBER
    if is_uri(cell):
        return Kind.URI
    if len(cell) > 80:
        return Kind.WORDS
    for kind, pattern in ((Kind.DATE, _DATE), (Kind.AMOUNT, _AMOUNT), (Kind.CODE, _CODE)):
        if pattern.fullmatch(cell):
            return kind
    return Kind.WORDS


def is_code(cell: str) -> bool:
    """`7`, `01.1`, `11-1000`, `t:200`, `A` and a URI can stand for something, but no word does."""
    return kind_of(cell) in (Kind.NUMBER, Kind.CODE, Kind.URI)


class Column:
    """The sampled cells of one column, without padding."""

    def __init__(self, name: str, cells: Sequence[str]) -> None:
        self.name = name
        self.cells = cells
        self.counts = Counter(filter(None, cells))
        self.filled = self.counts.total()

    @property
    def filled_share(self) -> float:
        return self.filled / max(len(self.cells), 1)

    @property
    def distinct_share(self) -> float:
        """1 if no filled cell repeats."""
        return len(self.counts) / max(self.filled, 1)

    @property
    def is_key(self) -> bool:
        """Whether each row has a value of its own."""
        return len(self.counts) == len(self.cells)

    @cached_property
    def mean_length(self) -> float:
        return sum(map(len, self.cells)) / max(self.filled, 1)

    @cached_property
    def kind(self) -> Kind:
        """The kind of most distinct values. Whole numbers among codes are codes, and dashes alone say nothing."""
        if not any(value.strip("-–—| ") for value in self.counts):
            return Kind.BLANK
        if len(self.counts) <= 2 and all(value.casefold() in _FLAGS for value in self.counts):
            return Kind.FLAG
        values = list(islice(self.counts, 0, None, 1 + len(self.counts) // _JUDGED_VALUES))
        kinds = Counter(map(kind_of, values))
        are_names = all(value.isalpha() and len(value) > 1 for value in values)  # Such as IT, HR and Finance.
        if kinds[Kind.WORDS] * (4 if are_names else 2) >= kinds.total():
            return Kind.WORDS
        del kinds[Kind.WORDS]
        [(kind, _)] = kinds.most_common(1)
        if kind is Kind.NUMBER and kinds[Kind.CODE]:
            return Kind.CODE
        return kind

    @property
    def holds_codes(self) -> bool:
        return self.kind in (Kind.NUMBER, Kind.CODE, Kind.URI)

    @cached_property
    def counts_rows(self) -> bool:
        """Whether the cells run 0, 1, 2, ... with few gaps, and so say nothing about their rows."""
        cells = list(islice(filter(None, self.cells), _JUDGED_VALUES))
        numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
        if len(numbers) < max(3, MOST * len(cells)):
            return False
        steps = [after - before for before, after in pairwise(numbers)]
        return steps.count(1) >= MOST * len(steps)

    @property
    def can_label(self) -> bool:
        """Row numbers, dates, amounts and flags are no labels, and make no tree."""
        return (self.kind is Kind.WORDS or self.holds_codes) and not self.counts_rows

    @property
    def is_text(self) -> bool:
        """Mostly distinct words."""
        return self.kind is Kind.WORDS and self.distinct_share > 0.5


class Profile:
    """The columns of a sample of rows, and how they relate. Each fact is worked out when it is asked for."""

    def __init__(self, cells: Mapping[str, Sequence[str]]) -> None:
        self._columns = {name: Column(name, column) for name, column in cells.items()}

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def __iter__(self) -> Iterator[Column]:
        return iter(self._columns.values())

    def agreement(self, lower: str, upper: str) -> float:
        """The share of `lower`'s values that always come with one value of `upper`. Blank cells play no part."""
        pairs = {pair for pair in zip(self[lower].cells, self[upper].cells, strict=True) if all(pair)}
        uppers = Counter(value for value, _ in pairs)
        return sum(count == 1 for count in uppers.values()) / max(len(uppers), 1)

    def is_code_of(self, code: str, name: str, share: float = MOST) -> bool:
        """Whether the two columns follow from each other, and only the first holds codes."""
        if not self[code].holds_codes or self[name].kind is not Kind.WORDS:
            return False
        return min(self.agreement(code, name), self.agreement(name, code)) >= share

    def share_found_in(self, column: str, other: str) -> float:
        """The share of `column`'s filled cells that `other` holds in another row, as parents are among the ids."""
        known = self[other].counts
        if known.keys().isdisjoint(self[column].counts):
            return 0
        rows = zip(self[column].cells, self[other].cells, strict=True)
        return sum(cell in known and cell != own for cell, own in rows) / max(self[column].filled, 1)
