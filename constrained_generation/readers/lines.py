"""Reads lines that each hold one node: paths, an outline, numbered names, or a flat list."""

import re
from collections.abc import Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import key_of
from constrained_generation.files.limits import MAX_CELL, check_limit
from constrained_generation.files.profile import Profile
from constrained_generation.files.readings import UnclearFileError, choice
from constrained_generation.files.rows import SAMPLE_ROWS, BrokenRows
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import NO_NODES, TOP, Draft, parents_by_depth
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import is_column_name
from constrained_generation.readers.separators import detect_separator, standard_paths
from constrained_generation.readers.table import read_table

Line = tuple[int, str]
"""(The line's number, its text). A plain pair, as there are millions."""

_HEADERS = {"path", "paths", "fullpath", "categorypath", "breadcrumb", "category", "name", "label"}
_TITLE_LINES = 4
_BULLET = re.compile(r"\s*[-*+•◦▪–] +")
_HEADING = re.compile(r"(#{1,6}) +")
_QUOTED = re.compile(r'"((?:[^"]|"")+)"\s*')
_CODED = re.compile(r"(?P<id>[A-Z]{0,2}\d[\dA-Z.-]*?|[A-Z])[.)]?\s+(?:[-–:]\s+)?(?=\S)")
_AFTER_ID = (r"\s+[-–:=]\s+", r" *\t\s*", r":\s+", r"\s*[,;|]\s*")
_ID_PATTERNS = [re.compile(rf"(?P<id>[^\s>]+?){mark}(?=[^>\s])") for mark in _AFTER_ID]
_SAMPLE_LINES = 2000
_WITH_ID = 0.7
"""The share of lines that must start with an id, and of those ids that must be distinct."""


def filled_lines(text: str) -> list[Line]:
    """The lines that are not blank. They keep their indentation, but lose the NULs that pad some exports."""
    lines = [line.strip("\0") for line in text.split("\n")]
    longest = max(lines, key=len)
    check_limit(len(longest), MAX_CELL, f"line {lines.index(longest) + 1}: its length")
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def is_comment(line: str) -> bool:
    """`# Note` and `#version: 2` are comments, while `#1 sellers` is a name."""
    return line[:1] == "#" and (not line[1:2].isalnum() or (":" in line and ">" not in line))


def are_paths(lines: Sequence[str]) -> bool:
    """A third of the lines hold ` > `, or some do and none has a tab or an indent."""
    paths = sum(SEPARATOR in line for line in lines)
    return paths > 0 and (paths * 3 >= len(lines) or not any("\t" in line or line[0] == " " for line in lines))


def is_outline(lines: Sequence[str]) -> bool:
    plain = [line for line in lines if not is_comment(line)]
    if are_paths(plain) or any("\t" in line.strip() for line in plain):
        return False
    is_marked = _has_headings(lines) or (bool(plain) and all(map(_BULLET.match, plain)))
    return is_marked or len(set(map(_indent, plain))) > 1


def _has_headings(lines: Sequence[str]) -> bool:
    """Markdown's first level looks like a comment, so it takes a second."""
    return any(line.startswith("##") and _HEADING.match(line) for line in lines)


def _indent(line: str) -> int:
    """A heading is above every line that is none."""
    if heading := _HEADING.match(line):
        return len(heading[1]) - 7
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def _unquoted(text: str) -> str:
    """A spreadsheet puts quotes around a cell with a comma or a quote in it."""
    cell = _QUOTED.fullmatch(text) if text[0] == '"' else None
    return cell[1].replace('""', '"') if cell and cell[1].strip() else text


def read_lines(lines: Sequence[Line], options: TaxonomyOptions, is_column: bool) -> Draft:
    """`is_column` says that they come from a spreadsheet, where a header is usual."""
    spread = [*lines[:SAMPLE_ROWS], *lines[SAMPLE_ROWS :: 1 + len(lines) // SAMPLE_ROWS]]
    sample = [_unquoted(text) for _, text in spread]
    is_literal = options.form in ("paths", "outline")
    as_outline = options.form == "outline" or (not is_literal and not options.path_separator and is_outline(sample))
    has_headings = as_outline and _has_headings(sample)
    lines = [line for line in lines if not is_comment(line[1]) or (has_headings and _HEADING.match(line[1]))]
    header_row = options.header_row
    if header_row is None:
        header_row = 0 if is_literal else _header_row(lines[:SAMPLE_ROWS], options, is_column and not as_outline)
    numbers = [number for number, _ in lines if number > header_row]
    texts = [_unquoted(text) for number, text in lines if number > header_row]
    if not texts:
        raise HidecError(NO_NODES)

    if as_outline:
        draft = _read_outline(numbers, texts)
    else:
        texts = [text.strip() for text in texts]
        codes, names = ([], []) if is_literal or options.path_separator else _codes_and_names(texts)
        if codes and detect_separator(names) == SEPARATOR and not any(">" in name for name in names):
            broken = BrokenRows("line", options.skip_broken_rows)
            draft = read_table(Columns(Profile({"code": codes, "name": names}), numbers, broken, options))
            draft.sentences.insert(0, "Each line is a code and a name.")
        else:
            draft = _read_paths(numbers, texts, options.path_separator)
    if header_row:
        draft.sentences.insert(0, f"The labels start below line {header_row}.")
    return draft


def _header_row(lines: Sequence[Line], options: TaxonomyOptions, is_usual: bool) -> int:
    """The last line above the labels. A title or a header has nothing below it, and is unlike the other lines."""
    named = (_HEADERS | {key_of(column) for column in options.columns}) - {""}
    numbers = [number for number, _ in lines]
    texts = [_unquoted(text).strip() for _, text in lines]
    has_paths = any(SEPARATOR in text for text in texts)
    is_possible = False
    for index, text in enumerate(texts[:-1][:_TITLE_LINES]):
        rest = texts[index + 1 :]
        if ">" in text or _indent(lines[index + 1][1]) > 0 or any(other.startswith(text) for other in rest):
            break
        is_possible = len(texts) > 2 and not _CODED.match(texts[0])
        follows_gap = index == 0 or numbers[index] > numbers[index - 1] + 1
        is_known = key_of(text) in named or ((is_usual or has_paths) and is_column_name(text))
        is_above_codes = len(rest) > 2 and not _CODED.match(text) and _codes_and_names(rest)[0]
        if is_above_codes or (is_known and (follows_gap or has_paths)):
            return numbers[index]
    if is_possible and options.form == "table":
        return numbers[0]
    if is_possible and (is_usual or numbers[0] + 1 < numbers[1] == numbers[2] - 1):
        choices = [choice("It is a title.", header_row=numbers[0]), choice("It is a label.", header_row=0)]
        raise UnclearFileError(f"line {numbers[0]}: {texts[0]!r:.60} may be a title, or a label.", choices)
    return 0


def _codes_and_names(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """Of lines such as `1.2 Tea`. There are none unless every line has a code of its own."""
    codes, names = [], []
    for text in texts:
        if not (match := _CODED.match(text)):
            return [], []
        codes.append(match["id"])
        names.append(text[match.end() :])
    has_numbers = sum(not code.isalpha() for code in codes) * 2 > len(codes)
    return (codes, names) if len(set(codes)) == len(codes) and has_numbers else ([], [])


def _read_outline(numbers: Sequence[int], texts: Sequence[str]) -> Draft:
    indents = list(map(_indent, texts))
    marks = [_HEADING.match(text) or _BULLET.match(text) for text in texts]
    names = [text[mark.end() if mark else 0 :].strip() for text, mark in zip(texts, marks, strict=True)]
    codes, coded_names = _codes_and_names(names)
    draft = Draft("Each line is a label, indented below the one that it belongs to.", drop_root=True)
    nodes = {TOP: TOP}
    last_indents: dict[int, int] = {}  # Of the last line below each.
    for index, above in enumerate(parents_by_depth(indents)):
        if 0 <= indents[index] < last_indents.get(above, 0):
            raise HidecError(f"line {numbers[index]}: it lines up with no level above it. Indent it like its siblings.")
        last_indents[above] = indents[index]
        id_, name = (codes[index], coded_names[index]) if codes else ("", names[index])
        nodes[index] = draft.add(id_, name, nodes[above])
    return draft


def _read_paths(numbers: Sequence[int], texts: list[str], separator: str | None) -> Draft:
    """`A > B > C`, perhaps after an id: `7 - A > B` or `7 : A > B`."""
    ids = []
    if pattern := _id_pattern(texts[:: 1 + len(texts) // _SAMPLE_LINES], separator):
        for index, text in enumerate(texts):
            if not (match := pattern.match(text)):
                raise HidecError(f"line {numbers[index]}: {text!r:.60} has no id, unlike other lines. Add one, or a #.")
            ids.append(match["id"])
            texts[index] = _unquoted(text[match.end() :]).strip()
    draft = Draft()
    draft.add_paths(standard_paths(texts, separator), ids, lambda index: f"line {numbers[index]}")
    draft.sentences.append("Each line is the path to a label." if any(draft.parents) else "Each line is a label.")
    return draft


def _id_pattern(sample: Sequence[str], separator: str | None) -> re.Pattern[str] | None:
    """A name such as `Do - it` also looks like an id and a path, but it starts many lines, while ids differ.

    Ids must also hold digits, or be followed by paths that share top-level names.
    """
    for pattern in _ID_PATTERNS:
        matches = [match for text in sample if (match := pattern.match(text))]
        ids = {match["id"] for match in matches}
        if len(matches) >= _WITH_ID * len(sample) and len(ids) >= _WITH_ID * len(matches):
            paths = standard_paths([match.string[match.end() :] for match in matches], separator)
            tops = {path.partition(SEPARATOR)[0] for path in paths}
            if len(tops) < len(set(paths)) or all(re.search(r"\d", id_) for id_ in ids):
                return pattern
    return None
