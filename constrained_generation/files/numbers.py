"""Codes that were stored as numbers, and so may have lost a zero: 011 becomes 11, and 1.10 becomes 1.1."""

import re
from decimal import Decimal

_DIGITS = re.compile(r"[0-9]+(\.[0-9]+)?")
_SPARE_ZERO = re.compile(r"0[0-9]|.*\.[0-9]+0$")
"""A lone `.0` is none, since programs add it to whole numbers."""


class Number(str):
    """The text of a cell that was stored as a number, or may have been."""


def value_of(text: str) -> Decimal | None:
    """The number that a spreadsheet would make of a code, if any."""
    return Decimal(text) if _DIGITS.fullmatch(text) else None


def has_spare_zero(text: str) -> bool:
    """Whether the digits have a zero that a number would have lost."""
    return bool(_SPARE_ZERO.match(text))
