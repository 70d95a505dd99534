"""Codes that a spreadsheet took a zero off. One that fits another node as it stands is refused."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from constrained_generation.errors import HidecError
from constrained_generation.files.numbers import Number, has_spare_zero, value_of
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy


def mark_doubtful_codes(rows: Sequence[list[Label]], is_delimited: bool, are_exact: bool) -> None:
    """Leave as a `Number` each label of one source that may have lost a zero, and no other.

    In a delimited file any digits may have been a number. If one of them still has such a zero, none was lost.
    A cell that is stored as a number has a format of its own, and says nothing about the others.
    """
    numbers = []
    for labels in rows:
        paths = [label for label in labels if isinstance(label, list)]
        for names in (labels, *paths):
            numbers += [(names, at, name) for at, name in enumerate(names) if _may_be_number(name, is_delimited)]
    are_exact = are_exact or (is_delimited and any(has_spare_zero(str(name)) for _, _, name in numbers))
    for names, at, name in numbers:
        names[at] = str(name) if are_exact or has_spare_zero(str(name)) else Number(name)


def _may_be_number(name: Label, is_delimited: bool) -> bool:
    return isinstance(name, Number) or (is_delimited and type(name) is str and value_of(name) is not None)


def refuse_lost_zeros(rows: Sequence[Sequence[Label]], places: Sequence[str], taxonomy: Taxonomy) -> None:
    """Of a path, the last name is checked against the nodes at its level."""
    first_places: dict[tuple[str, ...], str] = {}
    for labels, place in zip(rows, places, strict=True):
        for label in labels:
            names = (label,) if isinstance(label, str) else tuple(label)
            if isinstance(names[-1], Number):
                first_places.setdefault(names, place)
    if not first_places:
        return
    lookup = Lookup(taxonomy)
    padded = padded_codes(taxonomy)
    for names, place in first_places.items():
        number = names[-1]
        for code, node in padded.get(value_of(number), ()):
            matches = lookup.matches(names if len(names) > 1 else number)
            if code != number and matches and node not in matches and len(names) in (1, len(taxonomy.path(node))):
                raise HidecError(
                    f"{place}: the label {number} is {join_path(taxonomy.path(matches[0]))!r}, but it may be {code}, "
                    f"{join_path(taxonomy.path(node))!r}, since spreadsheets drop such zeros from numbers. "
                    "Save the column as text, with its zeros. If no zero was lost, give --exact-codes."
                )


def padded_codes(taxonomy: Taxonomy) -> dict[Decimal | None, list[tuple[str, int]]]:
    """For each number, the ids, codes and names that would lose a zero to become it, with their nodes."""
    padded: dict[Decimal | None, list[tuple[str, int]]] = defaultdict(list)
    for node, codes in enumerate(taxonomy.codes):
        for code in (taxonomy.ids[node], *codes, taxonomy.names[node]):
            value = value_of(code)
            if value is not None and (has_spare_zero(code) or code.endswith(".0")):
                padded[value].append((code, node))
    return padded
