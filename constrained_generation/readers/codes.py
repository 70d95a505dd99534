"""The parents that codes imply.

Each code spans other codes: `11`, `1100` and `11xx` span all that start with 11, and `31-33` all that start with 31, 32
or 33. A code's parent has the narrowest span around its own. A section such as `A` is above the numbers that follow it.
"""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, pairwise
from operator import itemgetter

from constrained_generation.files.markup import is_uri
from constrained_generation.files.profile import MOST
from constrained_generation.readers.outlines import SECTION, TOP, depths_by_style, numbering_styles, parents_by_depth

_RANGE = re.compile(r"(?P<letters>[A-Z]{0,3})(?P<first>\d[\dA-Z.]*) ?[-–] ?(?P<other>[A-Z]{0,3})(?P<last>\d[\dA-Z.]*)")
_WHOLE_NUMBER = re.compile(r"(?<![.\d])\d+")
_MARK = re.compile(r"[.\-_/: ]")
_AS_DOTS = str.maketrans("-_/: ", ".....")
_DOTTED_FILLING = re.compile(r"([.\-_/: ]0*)+$")
_WILDCARD = re.compile(r"(?<=\w)[-.]?[xX]{2,}$|(?<=\.)-(\.-)*$")
_SUFFIX = re.compile(r"(?<=\d{6})[- ]\d\d?$")
"""A check digit, or a tariff's kind of line."""
_TARIFF_HEADING = re.compile(r"^(\d\d)\.(?=\d\d$)")
_AFTER_ALL = chr(0x10FFFF)
_LONGEST_PADDED = 24
_JUDGED_CODES = 5000

Codes = Collection[str]
"""The keys of a dict, in the file's order."""


def parents_by_code(codes: Codes, rule: str) -> dict[str, str]:
    """The parent of each code that has one. "dots" puts `1.12` below `1`, and "prefix" puts it below `1.1`."""
    sections = [code for code in codes if not code[0].isdigit() and SECTION.fullmatch(code)]
    styles = dict(zip(sections, numbering_styles(sections), strict=True))
    parents = {}
    around: list[tuple[str, str, str]] = []
    for span in _spans([code for code in codes if styles.get(code, "A")[0] == "A"], rule):
        low, high, code = span
        while around and around[-1][1] < high:
            around.pop()
        if around:
            parents[code] = around[-1][2]
        if not around or around[-1][:2] != (low, high):  # `1.0` is below `1`, and beside `1.1`.
            around.append(span)
    return _with_sections(codes, styles, parents)


def _spans(codes: list[str], rule: str) -> list[tuple[str, str, str]]:
    """(The lowest text that a code spans, the highest, the code). Each comes before those that it spans."""
    ranges = _ranges(codes)
    stems = _stems([code for code in codes if code not in ranges], rule, may_be_padded=not ranges)
    if any(len(first) != len(last) for first, last in ranges.values()):  # `B95-779` counts in whole numbers.
        ranges = {code: (_aligned(first), _aligned(last)) for code, (first, last) in ranges.items()}
        stems = {code: _aligned(stem) for code, stem in stems.items()}
    spans = [(first, last + _AFTER_ALL, code) for code, (first, last) in ranges.items()]
    spans.sort(key=itemgetter(1), reverse=True)
    spans += [(stems[code], stems[code] + _AFTER_ALL, code) for code in sorted(stems, key=len)]
    return sorted(spans, key=itemgetter(0))


def _aligned(code: str) -> str:
    return _WHOLE_NUMBER.sub(lambda number: number[0].zfill(12), code)


def _ranges(codes: Codes) -> dict[str, tuple[str, str]]:
    """The ends of the codes such as `31-33`. If the dashed codes do not ascend, or most start alike, none is one."""
    matches = filter(None, (_RANGE.fullmatch(code) for code in codes if "-" in code or "–" in code))
    ends = {m[0]: (m["letters"] + m["first"], (m["other"] or m["letters"]) + m["last"]) for m in matches}
    rising = {code: (first, last) for code, (first, last) in ends.items() if _aligned(first) <= _aligned(last)}
    starts = {first for first, last in rising.values() if first != last}
    return rising if len(rising) >= MOST * len(ends) and len(starts) * 3 > len(ends) else {}


def _stems(codes: Sequence[str], rule: str, may_be_padded: bool = True) -> dict[str, str]:
    """What the codes below each code start with."""
    if rule == "dots":
        cut = (code if code[-1] in "123456789" else _DOTTED_FILLING.sub("", code) for code in codes)
        return {code: stem.translate(_AS_DOTS) + "." for code, stem in zip(codes, cut, strict=True)}
    stems = {code: code.rstrip(".") for code in codes}
    numbered = [code for code in codes if not code.isalpha()]
    if sum(code[-1] in "xX-" and bool(_WILDCARD.search(code)) for code in codes) > 1:
        return {code: _WILDCARD.sub("", code) for code in codes}
    if all(map(_SUFFIX.search, numbered)) and len({_SUFFIX.sub("", code) for code in numbered}) > MOST * len(numbered):
        stems |= {code: _SUFFIX.sub("", code) for code in numbered}
    if any(code[4:5] in (".", " ") and code[:4].isdigit() for code in numbered):  # `01.01` is above `0101.21`.
        stems = {code: _TARIFF_HEADING.sub(r"\1", stem) for code, stem in stems.items()}
    lengths = Counter(len(stems[code]) for code in numbered)
    length = min((each for each in lengths if lengths[each] * 20 >= len(numbered)), default=0)  # A few may stray.
    may_be_padded &= lengths[length] > 0.95 * len(numbered) or (length > 3 and numbered[0][0].isdigit())
    if may_be_padded and 0 < length <= _LONGEST_PADDED:
        stems |= _without_padding({code: stems[code] for code in numbered if len(stems[code]) == length})
    dotted = {stem.rpartition(".")[0] for stem in stems.values()}  # Where `1.1.1` is below `1.1`, `1.12` is not.
    return {code: stem + "." if stem in dotted else stem for code, stem in stems.items()}


def _without_padding(texts: dict[str, str]) -> dict[str, str]:
    """Codes of one length, cut at the end of their own level: `1100` gives `11`, and `10 20 00` gives `10 20`."""
    places = [place for place, sign in enumerate(next(iter(texts.values()))) if not _MARK.match(sign)]
    signs = {code: _MARK.sub("", text) for code, text in texts.items()}
    short = {code: text.rstrip("0") for code, text in signs.items() if len(text) == len(places) > 0}
    ends = _level_ends(set(short.values()), len(places))
    return {code: texts[code][: places[ends[bisect_left(ends, len(text))] - 1] + 1] for code, text in short.items()}


def _level_ends(codes: set[str], length: int) -> list[int]:
    """After how many signs each level ends, in codes that have lost their final zeros. Short, even levels win.

    A level may end where most longer codes have an ancestor. Its own digits are seldom all zeros, as they would be if
    the first digit of `01`, ..., `09`, `10` were a level. Only short codes skip levels, as `1010` below `1000` does.
    """
    firsts = {code[:1] for code in codes}
    starts_with_pair = ("0" in firsts and "" not in firsts) or (length > 3 and len(firsts) == 1)
    best: dict[int, tuple[int, list[int]]] = {0: (0, [])}
    for end in range(1, length + 1):
        starts = {code[:end] for code in codes if len(code) > end}
        found = sum(start.rstrip("0") in codes for start in starts)
        if found < 0.7 * len(starts) or (end == 1 and starts_with_pair):
            continue
        may_skip = length < 5 and not any(code[end - 1 : end + 1] == "09" for code in codes)
        best[end] = min(
            (cost + (end - begin) ** 2, [*ends, end])
            for begin, (cost, ends) in best.items()
            if not begin or may_skip or sum(not start[begin:].strip("0") for start in starts) * 10 <= len(starts)
        )
    return best[length][1]


def _with_sections(codes: Codes, styles: dict[str, str], parents: dict[str, str]) -> dict[str, str]:
    """Statistical classifications put a section, and perhaps a subsection, above the numbers that follow it."""
    if styles.keys().isdisjoint(islice(codes, 2)):  # A total may come first.
        return parents
    listed = [code for code in codes if code in styles or any(map(str.isdigit, code))]
    depth_of = dict(zip(styles, depths_by_style(styles.values()), strict=True))
    depths = [depth_of.get(code, len(styles)) for code in listed]
    section = {
        code: listed[above] for code, above in zip(listed, parents_by_depth(depths), strict=True) if above != TOP
    }
    # Sections that are listed together, ahead of all numbers, say nothing about them.
    used = {section[code] for code in section if code not in styles or code[-1].isdigit()}
    filled = used.union(parents.get(code) or section.get(code, "") for code in styles) - {""}
    lettered = sum(not code[-1].isdigit() for code in styles)
    if not used or len(filled) * 2 < lettered or (len(used) == 1 and lettered > 2):
        return parents
    return section | {
        code: above for code, above in parents.items() if above in styles or section.get(above) == section.get(code)
    }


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


def likely_rules(codes: Codes, is_called_id: bool = False) -> dict[str, bool]:
    """The rules under which the codes imply parents, and for each whether that is beyond doubt."""
    if len(codes) < 2 or any(map(is_uri, islice(codes, 20))):
        return {}  # How a URI begins says nothing about its place.
    if len(codes) > _JUDGED_CODES:  # The lowest codes hold whole families, however the rows are sorted.
        highest = sorted(codes)[_JUDGED_CODES]
        codes = {code: None for code in codes if code < highest or code.isalpha()}
    by_prefix = parents_by_code(codes, "prefix")
    if _may_be_leaves(by_prefix):
        return {"prefix": False}
    by_dots = parents_by_code(codes, "dots")
    ranges = _ranges(codes)
    if not any(_MARK.search(code) and code not in ranges for code in by_dots):
        trust = _trust(codes, by_prefix, is_called_id)
        return {"prefix": trust >= MOST} if trust > 0.4 else {}

    votes = Counter(_rule_for(code, parent, codes) for code, parent in by_prefix.items() if by_dots.get(code) != parent)
    if set(votes) == {None}:
        return {"dots": False, "prefix": False}
    rule, parents = ("dots", by_dots) if votes["dots"] >= votes["prefix"] else ("prefix", by_prefix)
    return {rule: len(parents) * 3 > len(codes)}


def _may_be_leaves(parents: dict[str, str]) -> bool:
    """Among codes of one length, `A10.0` may just be the first of its siblings.

    Two levels show little. Of more, it is likely so if `A10.1` and `A11.0` would both be right below it.
    """
    if sum(len(code) == len(parent) for code, parent in parents.items()) <= MOST * len(parents):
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
    stems = _stems(list(codes), "prefix")
    shortest_parent = min(len(stems[code]) for code in parents.values())
    linked = {*parents, *parents.values()}
    lone = [code for code in codes if code not in linked and any(map(str.isdigit, code))]
    orphans = sum(len(stems[code]) > shortest_parent for code in lone)
    trust = min(len(parents) / (len(parents) + orphans), 3 * len(parents) / len(codes))
    numbers = [int(digits) for code in codes if (digits := re.sub(r"\D", "", code)[-18:])]
    is_padded = all(len(code) == len(parent) for code, parent in parents.items())
    is_outline = _is_in_outline_order(codes, parents) and not is_padded
    has_zeros = any(code[0] == "0" and code != "0" for code in parents) and not is_padded  # No count starts with 0.
    if has_zeros or (is_outline and numbers != sorted(numbers)):
        return trust
    step = math.gcd(*numbers) or 1
    density = _density({number // step for number in numbers}) if len(set(numbers)) >= max(4, MOST * len(codes)) else 0
    if density > 0.7 and (orphans or len(codes) * 5 > max(numbers) // step):
        return 0
    may_be_ids = is_called_id and not (is_padded or is_outline) and (orphans or len(codes) < 50)
    return min(trust, 0.5) if density > 0.45 or may_be_ids else trust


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
