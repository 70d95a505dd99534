"""The parents that codes imply.

`1.2` stands above `1.2.3`, `11` above `111`, `1100` above `1110`, `10Axx` above `10A05`, and the range
`31-33` above `321`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from constrained_generation.files.markup import is_uri
from constrained_generation.files.messages import quoted, warn

_RANGE = re.compile(r"(?P<first>[A-Z]?\d[\dA-Z]*) ?[-–] ?(?P<last>[A-Z]?\d[\dA-Z]*)")
_PUNCTUATION = re.compile(r"[.\-_/:]")
_LONG_LAST_PART = re.compile(r"(?P<stem>.*[.\-_/:])(?P<digits>\d{2,9})")
"""A code such as `1.12`, whose last part has several digits."""
_WILDCARD = re.compile(r"(?P<stem>[A-Z]?\d\w{0,20}?)[-.]?[xX]{2,}")
_LONGEST_CODE = 2000
_SAMPLE_CODES = 20


class _Range(NamedTuple):
    first: str
    last: str


def parents_by_code(codes: Collection[str], rule: str | None) -> dict[str, str]:
    """The parent of each code that has one.

    Args:
        codes: The keys of a dict, in the file's order.
        rule: "dots" puts `1.12` below `1`, "prefix" puts it below `1.1`, and "flat" gives no
            parents. None detects the rule.
    """
    if rule is None and any(map(is_uri, islice(codes, _SAMPLE_CODES))):
        return {}  # How a URI begins says nothing about its place.
    if rule != "flat":
        parents = _parents_by_wildcard(codes)
        if parents and len(parents) * 2 >= len(codes):
            return parents
    ranges = _find_ranges(codes)
    plain_codes = [code for code in codes if code not in ranges and len(code) < _LONGEST_CODE]
    rule = rule or _detect_rule(plain_codes, codes)
    if rule == "flat":
        return {}

    def without_parent(some_codes: Iterable[str]) -> list[str]:
        return [code for code in some_codes if code not in parents]

    parents = _parents_by_shortening(plain_codes, codes, rule)
    if ranges:
        parents |= _parents_by_range(without_parent(codes), ranges)
    parents |= _parents_by_section(without_parent(codes), with_children=set(parents.values()))

    orphans = [code for code in without_parent(plain_codes) if "." in code.rstrip(".")]
    if parents and orphans:
        warn(f"The taxonomy has no parent for the codes {quoted(orphans)}, so they are at the top level.")
    return parents


def _parents_by_wildcard(codes: Collection[str]) -> dict[str, str]:
    """Each code's parent is the narrowest code with wildcards that it fits: `10-XX` > `10Axx` > `10A05`."""
    stems = {code: match["stem"] for code in codes if code[-1] in "xX" and (match := _WILDCARD.fullmatch(code))}
    if not stems:
        return {}
    code_by_stem = {stem: code for code, stem in stems.items()}
    parents = {}
    for code in codes:
        own_part = stems.get(code, code)[:_LONGEST_CODE]
        if stem := next(filter(code_by_stem.__contains__, _prefixes(own_part)), None):
            parents[code] = code_by_stem[stem]
    return parents


def _find_ranges(codes: Collection[str]) -> dict[str, _Range]:
    """The codes such as `31-33`. Beside `11`, the code `11-12` is its twelfth child and no range."""
    ranges = {}
    for code in codes:
        has_dash = "-" in code or "–" in code  # Much quicker than the pattern.
        if has_dash and (match := _RANGE.fullmatch(code)):
            first, last = match.group("first", "last")
            is_child = first.isdigit() and first in codes
            if len(first) == len(last) and first <= last and not is_child:
                ranges[code] = _Range(first, last)
    return ranges


def _detect_rule(plain_codes: list[str], codes: Collection[str]) -> str:
    if not any(_PUNCTUATION.search(code) for code in plain_codes):
        return "flat" if _are_row_numbers(plain_codes) else "prefix"

    # Beside `1.1`, the code `1.12` may be a sibling or a child.
    doubtful = []
    for code in plain_codes:
        if code[:-1] in codes and (match := _LONG_LAST_PART.fullmatch(code)):
            doubtful.append(match)
    if not doubtful:
        has_dotted_parent = any(above in codes for code in plain_codes for above in _cut_at_punctuation(code))
        return "dots" if has_dotted_parent else "prefix"

    # It is a sibling if the numbering runs on through `1.9` and `1.10`.
    siblings = 0
    for match in doubtful:
        stem, digits = match.group("stem", "digits")
        if digits == "10" or (stem + "9" in codes and stem + "10" in codes):
            siblings += 1
    example = doubtful[0].group()
    if siblings * 2 > len(doubtful):
        _warn_of_rule(example, "a sibling", other_rule="prefix")
        return "dots"
    _warn_of_rule(example, "a child", other_rule="dots")
    return "prefix"


def _warn_of_rule(code: str, relation: str, other_rule: str) -> None:
    warn(f"The code {code!r} is read as {relation} of {code[:-1]!r}. If that is wrong, give --codes {other_rule}.")


def _are_row_numbers(codes: list[str]) -> bool:
    """Whether the codes are whole numbers with few gaps, so that `12` has nothing to do with `1`."""
    numbers = [int(code) for code in codes if code.isdecimal() and (code == "0" or code[0] != "0")]
    if not numbers or len(numbers) < len(codes):
        return False
    return len(numbers) > 0.7 * (max(numbers) - min(numbers))


def _parents_by_shortening(plain_codes: list[str], codes: Collection[str], rule: str) -> dict[str, str]:
    """Each code's parent is the nearest of its possible ancestors that is a code too."""
    ancestors_of = _cut_at_punctuation if rule == "dots" else _prefix_rule(plain_codes, codes)
    parents = {}
    for code in plain_codes:
        if rule == "dots":
            before_last_dot, _, _ = code.rpartition(".")
            if before_last_dot in codes:
                parents[code] = before_last_dot
                continue
        for ancestor in ancestors_of(code):
            if ancestor in codes and ancestor != code:
                parents[code] = ancestor
                break
    return parents


def _cut_at_punctuation(code: str) -> Iterator[str]:
    """`1.2.3` gives `1.2`, `1.2.`, `1.2.0`, `1`, `1.` and `1.0`."""
    for mark in reversed(list(_PUNCTUATION.finditer(code))):
        yield code[: mark.start()]
        yield code[: mark.end()]
        yield code[: mark.end()] + "0"


def _prefix_rule(plain_codes: list[str], codes: Collection[str]) -> Callable[[str], Iterable[str]]:
    """A function from a code to its possible ancestors, nearest first.

    If all codes have one length, they are padded with zeros, and each level adds one digit or two.
    """
    lengths = {len(code) for code in plain_codes}
    if len(lengths) != 1:
        return _prefixes
    [length] = lengths
    if length % 2 == 0 and length > 4:
        in_pairs = partial(_padded_prefixes, step=2)
        if all(ancestor in codes for code in plain_codes for ancestor in in_pairs(code)):
            return in_pairs
    return partial(_padded_prefixes, step=1)


def _prefixes(code: str) -> Iterator[str]:
    """`123` gives `12` and `1`."""
    for end in range(len(code) - 1, 0, -1):
        yield code[:end]


def _padded_prefixes(code: str, step: int) -> Iterator[str]:
    """With a step of 1, `1230` gives `1200` and `1000`."""
    for end in range(len(code) - step, 0, -step):
        padded = code[:end].ljust(len(code), "0")
        if padded != code:
            yield padded


def _parents_by_range(codes: list[str], ranges: dict[str, _Range]) -> dict[str, str]:
    """Each code's parent is the narrowest range around it. The code may be a range itself."""
    narrowest_first = sorted(ranges, key=lambda code: ranges[code].last)
    narrowest_first.sort(key=lambda code: ranges[code].first, reverse=True)
    parents = {}
    for code in codes:
        low, high = ranges.get(code, (code, code))
        for candidate in narrowest_first:
            first, last = ranges[candidate]
            starts_inside = len(low) >= len(first) and low[: len(first)] >= first
            if starts_inside and high[: len(last)] <= last and candidate != code:
                parents[code] = candidate
                break
    return parents


def _parents_by_section(top_codes: list[str], with_children: set[str]) -> dict[str, str]:
    """Statistical classifications put a lettered section, such as `A`, above the numbers after it."""
    sections = {code for code in top_codes if code.isalpha() and code.isupper() and len(code) < 6}
    if not top_codes or top_codes[0] not in sections or sections & with_children:
        return {}
    parents = {}
    section = top_codes[0]
    for code in top_codes:
        if code in sections:
            section = code
        elif code[0].isdigit():
            parents[code] = section
    if parents:
        warn(f"Each code of letters, such as {top_codes[0]!r}, is read as the parent of the numbers that follow it.")
    return parents
