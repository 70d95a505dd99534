"""What shows an item's depth in an outline: its indent, the style of its number, or the look of a heading."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise

from constrained_generation.files.limits import MAX_NESTING, check_limit

TOP = -1
"""Stands in for the parent of a top-level node."""
SECTION = re.compile(r"([^\W\d]+ )?([A-ZА-Я]{1,2}|[IVX]+)\.?|([^\W\d]{3,} ){1,2}\d{1,4}")
"""`A`, `IV`, `Section A` or `Part 2`."""

_INDENT = re.compile(r"(?:[\s│├└─┃┣┗━]|[|`+\\](?=--|  )|[-–—*+•◦▪·.]+(?=\s|$)|([-–—]+|\.\.+)(?=[^\W\d]))*")
"""Spaces, bullets, dashes, and the lines of a drawn tree."""
_ROMAN = re.compile(r"\(?([IVX]+|[ivx]+)[.)]?")
CODE_AND_NAME = re.compile(
    r"[\[(]?(?P<code>"
    r"([^\W\d]{3,} ){1,2}([A-ZА-Я]|[IVX]+|\d[\d.]*?)(?=\.?\s*[-–—:.] )"  # Section A: ...
    r"|(?=[A-Z.]{0,5}\d)(?!\S*[a-z]{3}|\w*[a-wyz] )[\w.–+-]+?( \d\d(\.\d+)?)*"  # Not 1920s.
    r"|([A-ZА-Я]{1,2}|[IVX]+)( \d[\d.]*)?(?! [a-z])"
    r"|([a-z]|[ivx]+)(?=[.)])"
    r")(?P<mark>[\]).:]?\s+([-–—:=]\s+)?)(?P<name>(?!\d\d )\S.*)"
)


def parents_by_depth(depths: Sequence[int]) -> Iterator[int]:
    """For each item of an outline, the index of the last one before it that is less deep, or `TOP`."""
    ancestors: list[int] = []
    for index, depth in enumerate(depths):
        while ancestors and depths[ancestors[-1]] >= depth:
            ancestors.pop()
        yield ancestors[-1] if ancestors else TOP
        ancestors.append(index)
        check_limit(len(ancestors), MAX_NESTING, "the depth of the outline")


def depths_by_style(styles: Iterable[Hashable]) -> list[int]:
    """Each item's depth, where a style is the deeper the later it first comes."""
    depths: dict[Hashable, int] = {}
    return [depths.setdefault(style, len(depths)) for style in styles]


def split_indent(text: str) -> tuple[int, str]:
    """(The width of the indent, the text after it)"""
    rest = text.lstrip()
    rest = rest if rest[:1].isalnum() else _INDENT.sub("", text, count=1)
    return len(text.removesuffix(rest).expandtabs(4)), rest.strip()


def numbering_styles(codes: Sequence[str]) -> list[str]:
    """`B` gives `A`, `iv)` gives `i)`, `2.10` gives `9.9`, and `Part 2` gives `part`. The `I` after `H` is a letter."""
    longer = [core for code in codes if len(core := code.strip("().")) > 1 and core.isalpha()]
    has_roman = "II" in map(str.upper, longer) and sum(map(bool, map(_ROMAN.fullmatch, longer))) * 2 > len(longer)
    styles = []
    last_letter = " "
    for code in codes:
        core = code.strip("().")
        if " " in code and SECTION.fullmatch(code):
            styles.append("=" + code.split()[0].casefold())
        elif has_roman and _ROMAN.fullmatch(code) and core != chr(ord(last_letter) + 1):
            styles.append(code.replace(core, "I" if core.isupper() else "i"))
        else:
            signs = ("A" if sign.isupper() else "a" if sign.isalpha() else sign for sign in code)
            styles.append(re.sub(r"\d+", "9", "".join(signs)))
            last_letter = core if len(core) == 1 and core.isalpha() else last_letter
    return styles


def split_codes(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """(The codes, the names) of texts such as `1.2 Tea`. A heading has a blank code. Both are empty if few have one."""
    if sum(bool(CODE_AND_NAME.match(text)) for text in texts[:200]) * 2 < len(texts[:200]):
        return [], []
    matches = list(map(CODE_AND_NAME.match, texts))
    codes = [match["code"] if match else "" for match in matches]
    names = [match["name"] if match else text for match, text in zip(matches, texts, strict=True)]
    are_amounts = len(set(names)) * 2 <= len(set(texts))  # Such as `2 Bedrooms` and `3 Bedrooms`.
    return (codes, names) if _are_codes(matches[:200]) and not are_amounts else ([], [])


def _are_codes(matches: Sequence[re.Match[str] | None]) -> bool:
    """Names may start with `A4`, `IT` or `2020` too. Codes are set off as in `1.`, or start every line, or rise."""
    found = list(filter(None, matches))
    numbers = list(filter(None, (re.sub(r"\D", "", match["code"]) for match in found)))
    are_marked = sum(bool(match["mark"].strip()) and " " not in match["code"] for match in found) * 2 > len(matches)
    distinct = {match["code"] for match in found if not re.match(r"\D\D$|\D{4}", match["code"])}  # No `TV`, `Class 1`.
    start_every_line = len(distinct) == len(matches) < 2 * len(numbers)
    rises = sum(before < after for before, after in pairwise(numbers))
    are_units = sum(match["name"].islower() for match in found) * 2 > len(found)  # As in `2 litre jugs`.
    return bool(numbers) and (are_marked or start_every_line or (rises > max(9, 0.7 * len(numbers)) and not are_units))


def in_capitals(texts: Sequence[str]) -> list[bool]:
    """Which texts are in capitals. None counts if they are all as short as `HR` or `GDPR`."""
    has_words = any(text.isupper() and len(text) > 4 for text in texts)
    return [has_words and text.isupper() for text in texts]


def heading_depths(are_headings: Sequence[bool]) -> list[int]:
    """0 for a heading and 1 for an item, if two or more headings each have items after them. Otherwise none."""
    depths = [int(not is_heading) for is_heading in are_headings]
    has_items = re.fullmatch(r"(01+){2,}", "".join(map(str, depths)))
    return depths if has_items and depths.count(0) * 5 <= len(depths) * 2 else []


def outline_ids(ids: Sequence[str], names: Sequence[str], above: Sequence[int]) -> Sequence[str]:
    """A heading that has the code of its first child has no id. Numbers that start again follow those above: `I.2`."""
    own = list(ids)
    for row, upper in enumerate(above):
        if upper != TOP and len(ids[row]) > 2 and ids[row] == ids[upper] and names[row] != names[upper]:
            own[upper] = ""
    counts = Counter(id_ for id_, _ in set(zip(own, names, strict=True)) if id_)
    if any(counts[id_] > 1 and len(id_) < 4 for id_ in own[:4]):
        for row, upper in enumerate(above):
            if own[row] and upper != TOP:
                own[row] = f"{own[upper] or names[upper]}.{own[row]}"
    return own
