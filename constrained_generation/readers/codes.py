"""The parents that codes imply: `1.2` above `1.2.3`, `11` above `111`, `1100` above `1110`, `31-33` above `321`."""

import re
from collections.abc import Callable, Collection, Iterable

from constrained_generation.files.messages import quoted, warn

_RANGE = re.compile(r"([A-Z]?\d[\dA-Z]*) ?[-–] ?([A-Z]?\d[\dA-Z]*)")
_BREAK = re.compile(r"[.\-_/:]")
_LAST_NUMBER = re.compile(r"(.*[.\-_/:])(\d{2,9})")
_LONGEST = 2000


def parents_by_code(codes: Collection[str], rule: str | None) -> dict[str, str]:
    """The parent of each code that has one. `codes` is a dict's keys, in the file's order."""
    ranges = {code: ends for code in codes if ("-" in code or "–" in code) and (ends := _range_of(code, codes))}
    plain = [code for code in codes if code not in ranges and len(code) < _LONGEST]
    rule = rule or _detect_rule(plain, codes)
    if rule == "flat":
        return {}
    shorten = _without_last_parts if rule == "dots" else _prefix_rule(plain, codes)
    parents = {}
    for code in plain:
        if rule == "dots" and (above := code.rpartition(".")[0]) in codes:
            parents[code] = above
        elif parent := next((above for above in shorten(code) if above in codes and above != code), None):
            parents[code] = parent
    narrow_first = sorted(
        sorted(ranges, key=lambda code: ranges[code][1]), key=lambda code: ranges[code][0], reverse=True
    )
    for code in [code for code in codes if code not in parents] if ranges else []:
        low, high = ranges.get(code, (code, code))
        for around in narrow_first:
            first, last = ranges[around]
            if around != code and len(low) >= len(first) and first <= low[: len(first)] and high[: len(last)] <= last:
                parents[code] = around
                break
    parents |= _sections([code for code in codes if code not in parents], set(parents.values()))
    if orphans := [code for code in plain if code not in parents and "." in code.rstrip(".") and parents]:
        warn(f"The taxonomy has no parent for the codes {quoted(orphans)}, so they are at the top level.")
    return parents


def _sections(tops: list[str], with_children: set[str]) -> dict[str, str]:
    """Statistical classifications put a lettered section, such as `A`, above the numbers that follow it."""
    letters = {code for code in tops if code.isalpha() and code.isupper() and len(code) < 6}
    if not tops or tops[0] not in letters or letters & with_children:
        return {}
    parents, section = {}, tops[0]
    for code in tops:
        if code in letters:
            section = code
        elif code[0].isdigit():
            parents[code] = section
    if parents:
        warn(f"Each code of letters, such as {tops[0]!r}, is read as the parent of the numbers that follow it.")
    return parents


def _range_of(code: str, codes: Collection[str]) -> tuple[str, str] | None:
    """`11-12` beside `11` is its twelfth child, not a range."""
    ends = _RANGE.fullmatch(code)
    if ends and len(ends[1]) == len(ends[2]) and ends[1] <= ends[2] and not (ends[1].isdigit() and ends[1] in codes):
        return ends[1], ends[2]
    return None


def _detect_rule(plain: list[str], codes: Collection[str]) -> str:
    if not any(_BREAK.search(code) for code in plain):
        numbers = [int(code) for code in plain if code.isdecimal() and (code == "0" or code[0] != "0")]
        is_count = len(numbers) == len(plain) > 0 and len(numbers) > 0.7 * (max(numbers) - min(numbers))
        return "flat" if is_count else "prefix"
    # Beside 1.1, the code 1.12 is a sibling if the count runs up to it, and a child if it starts anew.
    open_cases = [found for code in plain if code[:-1] in codes and (found := _LAST_NUMBER.fullmatch(code))]
    if not open_cases:
        return "dots" if any(above in codes for code in plain for above in _without_last_parts(code)) else "prefix"
    counted = sum(found[2] == "10" or (found[1] + "10" in codes and found[1] + "9" in codes) for found in open_cases)
    rule, other = ("dots", "prefix") if counted * 2 > len(open_cases) else ("prefix", "dots")
    example = open_cases[0][0]
    relation = "a sibling" if rule == "dots" else "a child"
    warn(f"The code {example!r} is read as {relation} of {example[:-1]!r}. If that is wrong, give --codes {other}.")
    return rule


def _without_last_parts(code: str) -> Iterable[str]:
    for found in reversed(list(_BREAK.finditer(code))):
        yield code[: found.start()]
        yield code[: found.end()]
        yield code[: found.end()] + "0"


def _prefix_rule(plain: list[str], codes: Collection[str]) -> Callable[[str], Iterable[str]]:
    """Codes of one length are padded with zeros, and add a digit or a pair of digits at each level."""
    if len({len(code) for code in plain}) != 1:
        return lambda code: (code[:end] for end in range(len(code) - 1, 0, -1))

    def zeroed(code: str, step: int) -> list[str]:
        padded = (code[:end].ljust(len(code), "0") for end in range(len(code) - step, 0, -step))
        return [above for above in padded if above != code]

    in_pairs = len(plain[0]) % 2 == 0 and len(plain[0]) > 4 and all(a in codes for c in plain for a in zeroed(c, 2))
    return lambda code: zeroed(code, 2 if in_pairs else 1)
