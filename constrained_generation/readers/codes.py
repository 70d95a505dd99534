"""The parents that codes imply.

`1.2` stands above `1.2.3`, `11` above `111`, `1100` above `1110`, `10Axx` above `10A05`, the range `31-33` above
`321`, and a section `A` above the numbers that follow it. Each code has a stem, which is the code without its
filling. Its parent is the code whose stem is the longest start of its own.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, pairwise

from constrained_generation.files.markup import is_uri
from constrained_generation.files.profile import MOST

_RANGE = re.compile(r"(?P<first>[A-Z]?\d[\dA-Z]*) ?[-–] ?(?P<last>[A-Z]?\d[\dA-Z]*)")
_PUNCTUATION = re.compile(r"[.\-_/: ]")
_DOTTED_FILLING = re.compile(r"([.\-_/: ]0*)+$")
_WILDCARD = re.compile(r"(?<=\w)[-.]?[xX]{2,}$")
_HEADING = re.compile(r"\d\d\.\d\d")
_CHECK_DIGIT = re.compile(r"\d{6,}-\d")
_SECTION = re.compile(r"([^\W\d]+ )?([A-ZА-Я]{1,2}|[IVX]+)\.?|[^\W\d]{3,} \d\d?")
_ROMAN = re.compile(r"[IVX]+\.?")
_LONGEST_CODE = 2000
_JUDGED_CODES = 5000

Codes = Collection[str]
"""The keys of a dict, in the file's order."""


def parents_by_code(codes: Codes, rule: str) -> dict[str, str]:
    """The parent of each code that has one. "dots" puts `1.12` below `1`, and "prefix" puts it below `1.1`."""
    has_wildcards = sum(bool(_WILDCARD.search(code)) for code in codes if code[-1] in "xX") > 1
    ranges = {} if has_wildcards else _find_ranges(codes)
    is_roman = "II" in codes or "II." in codes
    plain = [code for code in codes if code not in ranges and len(code) < _LONGEST_CODE]
    plain = [code for code in plain if not (is_roman and _ROMAN.fullmatch(code)) and not _is_titled_section(code)]
    if rule == "dots":
        stems = {code: code if code[-1] in "123456789" else _DOTTED_FILLING.sub("", code) for code in plain}
    elif has_wildcards:
        stems = {code: _WILDCARD.sub("", code) for code in plain}
    else:
        stems = _prefix_stems(plain)
    parents = _parents_by_stem(stems, rule)
    if ranges:
        parents |= _parents_by_range([code for code in codes if code not in parents], ranges)
    return _with_sections(codes, parents)


def _is_titled_section(code: str) -> bool:
    return " " in code and bool(_SECTION.fullmatch(code))


def _prefix_stems(codes: Sequence[str]) -> dict[str, str]:
    """Codes of one length are filled with zeros, and may end in a check digit."""
    stems = {code: code.rstrip(".") for code in codes}
    numbered = [code for code in codes if not code.isalpha()]
    if all(map(_CHECK_DIGIT.fullmatch, numbered)) and len({code[:-2] for code in numbered}) == len(numbered):
        stems |= {code: code[:-2] for code in numbered}
    if len({len(code) for code in numbered}) == 1:
        return stems | _without_padding({code: _PUNCTUATION.sub("", stems[code]) for code in numbered})
    return stems


def _without_padding(digits: dict[str, str]) -> dict[str, str]:
    """Each level adds one digit, as in `1100`, `1110`, or two, as in `100000`, `101000`, `101015` or `1-01-10`."""
    length = max(map(len, digits.values()))
    short = {text.rstrip("0") for text in digits.values()}

    def is_level(end: int) -> bool:
        """Whether nearly all longer codes have an ancestor that ends here. A 0 ends no level, except in `000`."""
        starts = [stem[:end] for stem in short if len(stem) > end]
        found = sum((start if (length - end) % 2 and start != "0" else start.rstrip("0")) in short for start in starts)
        return found >= MOST * len(starts) and (end > 1 or len({stem[:1] for stem in short}) > 1 or length < 4)

    first = 2 - length % 2
    has_pairs = all(map(is_level, range(first, length, 2))) and not all(map(is_level, range(first + 1, length, 2)))
    if has_pairs and (length > 4 or not is_level(1)):
        ends = {code: len(text.rstrip("0")) for code, text in digits.items()}
        return {code: digits[code][: end + (length - end) % 2] for code, end in ends.items()}
    top = next((end for end in range(1, length) if is_level(end) or (end == 2 and length > 2)), length)
    return {code: text[: max(top, len(text.rstrip("0")))] for code, text in digits.items()}


def _parents_by_stem(stems: dict[str, str], rule: str) -> dict[str, str]:
    code_by_stem: dict[str, str] = {}
    parents = {}
    for code in sorted(stems, key=len):  # `1.0` is below `1`, if both are there.
        if code_by_stem.setdefault(stems[code], code) != code:
            parents[code] = code_by_stem[stems[code]]
    with_dotted_children = {stem.rpartition(".")[0] for stem in code_by_stem}
    # The heading `01.01` is above `0101.21`.
    headings = {stem.replace(".", ""): code for stem, code in code_by_stem.items() if _HEADING.fullmatch(stem)}

    for stem, code in code_by_stem.items():
        for end in range(len(stem) - 1, 0, -1):
            start = stem[:end]
            if start not in code_by_stem:
                if start in headings and stem[end] in ". " and rule == "prefix":
                    parents[code] = headings[start]
                    break
                continue
            is_at_mark = not stem[end].isalnum() or not start[-1].isalnum()
            # Where `1.1` has `1.1.1` below it, `1.12` is no child of it.
            if is_at_mark or (rule == "prefix" and (start not in with_dotted_children or stem[end].isalpha())):
                parents[code] = code_by_stem[start]
                break
    return {code: parents[code] for code in stems if code in parents}


def _find_ranges(codes: Codes) -> dict[str, tuple[str, str]]:
    """The codes such as `31-33`. Beside `11` or `11-00`, the code `11-12` is a child and no range."""
    ranges = {}
    for code in codes:
        has_dash = "-" in code or "–" in code  # Much quicker than the pattern.
        if has_dash and (match := _RANGE.fullmatch(code)):
            first, last = match.group("first", "last")
            is_child = first.isdigit() and (first in codes or f"{first}-{'0' * len(last)}" in codes)
            if len(first) == len(last) and first <= last and not is_child:
                ranges[code] = first, last
    return ranges


def _parents_by_range(codes: list[str], ranges: dict[str, tuple[str, str]]) -> dict[str, str]:
    """Each code's parent is the narrowest range around it. The code may be a range itself."""
    narrowest_first = sorted(ranges, key=lambda code: ranges[code][1])
    narrowest_first.sort(key=lambda code: ranges[code][0], reverse=True)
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


def _with_sections(codes: Codes, parents: dict[str, str]) -> dict[str, str]:
    """Statistical classifications put a lettered section above the numbers that follow it."""
    if not any(map(_SECTION.fullmatch, islice(codes, 2))):  # A total may come first.
        return parents
    sections = []
    section_of = {}
    for code in codes:
        if _SECTION.fullmatch(code):
            sections.append(code)
        elif sections and any(map(str.isdigit, code)):
            section_of[code] = sections[-1]
    # Sections that are listed together, ahead of all numbers, say nothing about them.
    used = {*section_of.values(), *(parents[code] for code in sections if code in parents)}
    if len(used) * 2 < len(sections) or (len(used) == 1 and len(sections) > 2):
        return parents
    kept = {code: above for code, above in parents.items() if section_of.get(above) in (None, section_of.get(code))}
    return section_of | kept


def with_lost_zeros(codes: Sequence[str]) -> list[str]:
    """The codes with the leading zeros that a spreadsheet took, if their order shows which had one.

    In `1, 11, 2, 21, 10, 101, 11`, all before `10` had one, and so do those that follow a lone `0`.
    """
    rows = [row for row, code in enumerate(codes) if code[:1].isdigit()]
    texts = [codes[row] for row in rows]
    drops = [index for index, (before, after) in enumerate(pairwise(texts), 1) if after < before]
    if len(drops) != 1 or any(text[0] == "0" and text != "0" for text in texts):
        return list(codes)
    [drop] = drops
    lost = rows[drop:] if texts[drop] == "0" else rows[:drop]
    restored = list(codes)
    for row in lost:
        restored[row] = codes[row] if codes[row] == "0" else "0" + codes[row]
    # Only whole numbers can clash or be misplaced, and only if some stand below others.
    is_nested = any(len(after) < len(before) for before, after in pairwise(texts))
    kept_lengths = {len(codes[row]) for row in set(rows).difference(lost)}
    fits = kept_lengths.issuperset(len(restored[row]) for row in lost)
    return restored if is_nested and fits and all(map(str.isdecimal, texts)) else list(codes)


def likely_rules(codes: Codes, is_called_id: bool) -> dict[str, bool]:
    """The rules under which the codes imply parents, and for each whether that is beyond doubt."""
    if len(codes) < 2 or any(map(is_uri, islice(codes, 20))):
        return {}  # How a URI begins says nothing about its place.
    if len(codes) > _JUDGED_CODES:  # The lowest codes hold whole families, however the rows are sorted.
        highest = sorted(codes)[_JUDGED_CODES]
        codes = {code: None for code in codes if code < highest or code.isalpha()}
    by_prefix = parents_by_code(codes, "prefix")
    if _may_be_leaves(codes, by_prefix):
        return {"prefix": False}
    by_dots = parents_by_code(codes, "dots")
    if not any(_PUNCTUATION.search(code) and not _RANGE.fullmatch(code) for code in by_dots):
        trust = _trust(codes, by_prefix, is_called_id)
        return {"prefix": trust >= MOST} if trust > 0.4 else {}

    is_sure = len(by_prefix) * 3 > len(codes)
    votes = Counter(_rule_for(code, parent, codes) for code, parent in by_prefix.items() if by_dots.get(code) != parent)
    if set(votes) == {None}:
        return {"dots": False, "prefix": False}
    return {"dots" if votes["dots"] >= votes["prefix"] else "prefix": is_sure}


def _may_be_leaves(codes: Codes, parents: dict[str, str]) -> bool:
    """Among codes of one length, `A10.0` may just be the first of its siblings.

    Two levels show little. Of more, it is likely so if `A10.1` and `A11.0` would both be right below it.
    """
    if not parents or len(set(map(len, codes))) > 1:
        return False
    above_parents = {parents[code] for code in parents.values() if code in parents}
    by_last_digit = [parent for code, parent in parents.items() if code[:-1] == parent[:-1]]
    if not above_parents:
        return len(by_last_digit) == len(parents) or all(code[0].isalpha() for code in parents)
    return len(above_parents.intersection(by_last_digit)) * 2 > len(above_parents)


def _rule_for(code: str, prefix: str, codes: Codes) -> str | None:
    """Beside `1.1`, the code `1.12` is a sibling if the numbering runs on through `1.9` and `1.10`."""
    stem = prefix[:-1]
    if len(code) != len(prefix) + 1 or stem[-1:].isdigit() or not code[len(stem) :].isdecimal():
        return "prefix"
    if stem + "9" in codes and stem + "10" in codes:
        return "dots"
    return None if code == stem + "10" else "prefix"


def _trust(codes: Codes, parents: dict[str, str], is_called_id: bool) -> float:
    """From 0 to 1, how little it looks like chance that these codes begin with one another."""
    if not parents:
        return 0
    stems = _prefix_stems(list(codes))
    shortest_child = min(len(stems[code]) for code in parents)
    linked = {*parents, *parents.values()}
    lone = [code for code in codes if code not in linked and any(map(str.isdigit, code))]
    orphans = sum(len(stems[code]) >= shortest_child for code in lone)
    trust = min(len(parents) / (len(parents) + orphans), 3 * len(parents) / len(codes))
    numbers = [int(digits) for code in codes if (digits := re.sub(r"\D", "", code)[-18:])]
    is_padded = all(len(code) == len(parent) for code, parent in parents.items())
    is_outline = _is_in_outline_order(codes, parents) and not is_padded
    if is_outline and numbers != sorted(numbers):
        return trust
    density = _density(set(numbers)) if len(set(numbers)) >= max(4, MOST * len(codes)) else 0
    if density > 0.7:
        return 0
    return min(trust, 0.5) if density > 0.45 or (is_called_id and not is_padded and not is_outline) else trust


def _is_in_outline_order(codes: Iterable[str], parents: dict[str, str]) -> bool:
    """Whether each code follows its parent, or something below its parent."""
    path: list[str] = []
    for code in codes:
        while path and path[-1] != parents.get(code):
            path.pop()
        if code in parents and not path:
            return False
        path.append(code)
    return True


def _density(numbers: set[int]) -> float:
    """The share of the lowest hundred numbers that are in use. Serial numbers leave few gaps."""
    lowest = range(min(numbers), min(min(numbers) + 100, max(numbers) + 1))
    return len(numbers.intersection(lowest)) / len(lowest)
