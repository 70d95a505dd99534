"""Reads lines that each hold one node: paths, an outline, numbered names, or a flat list."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import key_of
from constrained_generation.files.limits import MAX_CELL, check_limit
from constrained_generation.files.profile import MOST, Profile, is_code
from constrained_generation.files.readings import BrokenRowError, UnclearFileError, choice
from constrained_generation.files.rows import SAMPLE_ROWS, BrokenRows, is_rule
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.codes import likely_rules
from constrained_generation.readers.columns import Columns, TableDraft
from constrained_generation.readers.draft import NO_NODES, Draft
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outlines import (
    CODE_AND_NAME,
    heading_depths,
    in_capitals,
    parents_by_depth,
    split_codes,
    split_indent,
)
from constrained_generation.readers.roles import is_column_name, is_note
from constrained_generation.readers.separators import detect_separator, standard_paths
from constrained_generation.readers.table import read_table
from constrained_generation.readers.table_codes import nest_by_codes

Line = tuple[int, str]
"""(The line's number, its text). A plain pair, as there are millions."""

COLON_LIST = re.compile(r"^([^\t\n\":]+): ", re.MULTILINE)
"""The start of a line such as `Food: Tea, Rice`."""
_HEADERS = {"path", "paths", "fullpath", "categorypath", "breadcrumb", "category", "name", "label"}
_TITLE_LINES = 4
_FEW_CODES = 50
"""So few may be names that start alike by chance, such as `S2` and `S20`."""
_FLAT = choice("Each whole line is a label, and none is below another.", form="paths")
_HEADING = re.compile(r"(#{1,6}) +")
_QUOTED = re.compile(r'"((?:[^"]|"")+)"\s*')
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
    """A stray space before a few names is no indent."""
    plain = [line for line in lines if not is_comment(line)]
    if are_paths(plain) or any("\t" in line.strip() for line in plain):
        return False
    indents = [split_indent(line)[0] for line in plain]
    return _has_headings(lines) or sum(indents) > indents.count(1) or sum(indents) > (1 - MOST) * len(plain)


def _has_headings(lines: Sequence[str]) -> bool:
    """Markdown's first level looks like a comment, so it takes a second, or several that each start a list."""
    lists = sum(line.startswith("# ") and after.startswith(("- ", "* ")) for line, after in pairwise(lines))
    return lists > 1 or any(line.startswith("##") and _HEADING.match(line) for line in lines)


def _depth_and_text(line: str) -> tuple[int, str]:
    """A heading is above every line that is none."""
    heading = _HEADING.match(line)
    return (len(heading[1]) - 7, line[heading.end() :].strip()) if heading else split_indent(line)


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
    lines = lines if is_literal else [line for line in lines if "---" not in line[1] or not is_rule([line[1]])]
    has_lists = has_headings and any(_depth_and_text(text)[0] > 0 for text in sample)
    notes = {number for number, text in lines if has_lists and not _depth_and_text(text)[0] and is_note(text)}
    lines = [line for line in lines if line[0] not in notes]
    header_row = options.header_row
    if header_row is None:
        is_usual = is_column and not as_outline
        header_row = 0 if is_literal or has_headings else _header_row(lines[:SAMPLE_ROWS], options, is_usual)
    numbers = [number for number, _ in lines if number > header_row]
    texts = [_unquoted(text) for number, text in lines if number > header_row]
    if not texts:
        raise HidecError(NO_NODES)

    depths, names = zip(*map(_depth_and_text, texts), strict=True) if as_outline else ((), list(map(str.strip, texts)))
    if options.form == "paths" or options.path_separator or (not as_outline and detect_separator(names) != SEPARATOR):
        draft = _read_paths(numbers, list(names), options.path_separator)
    else:
        draft = _read_names(numbers, names, depths, options)
    draft.note("Paragraphs between the lists are left out", [f"line {number}" for number in sorted(notes)])
    if header_row:
        draft.sentences.insert(0, f"The labels start below line {header_row}.")
    return draft


def _read_names(numbers: Sequence[int], texts: Sequence[str], depths: Sequence[int], options: TaxonomyOptions) -> Draft:
    """Lines without indents have no `depths`. Their codes may give the levels, or some of them may be headings."""
    signs = 0 if depths else sum(">" in text for text in texts)
    codes, names = split_codes(texts) if signs * 20 < len(texts) else ([], [])
    if signs and not codes:
        return _read_paths(numbers, list(texts), None)
    table = Columns(Profile({}), numbers, BrokenRows("line", options.skip_broken_rows), options)
    is_nested = len(set(depths)) > 1 and not (codes and depths[0] > min(depths))  # Numbers may line up on the right.
    are_codes = not is_nested and len(texts) > _FEW_CODES and all(map(is_code, texts))
    if are_codes and any(likely_rules(dict.fromkeys(texts)).values()):
        return read_table(replace(table, profile=Profile({"code": texts})))
    if not is_nested and codes:
        table.loners = {number: text for number, text, code in zip(numbers, texts, codes, strict=True) if not code}
        table.numbers = list(compress(numbers, codes))
        table.profile = Profile({"code": list(filter(None, codes)), "name": list(compress(names, codes))})
        try:
            return read_table(table)
        except (UnclearFileError, BrokenRowError) as error:
            raise UnclearFileError(error.args[0], [*error.readings, _FLAT]) from None
    if not is_nested and (headings := _heading_depths(numbers, texts)):
        if options.form != "outline":
            choices = [choice("They are, and the lines after each are below it.", form="outline"), _FLAT]
            raise UnclearFileError(f"lines such as {texts[0]!r:.60} may be headings.", choices)
        depths, texts = headings, [text.removesuffix(":") for text in texts]
    if not depths:
        _refuse_hidden_cells(texts[:SAMPLE_ROWS])
        return _read_paths(numbers, list(texts), None)

    above = list(parents_by_depth(depths))
    last_depths: dict[int, int] = {}  # Of the last line below each.
    for number, depth, upper in zip(numbers, depths, above, strict=True):
        if 0 <= depth < last_depths.get(upper, 0):
            raise HidecError(f"line {number}: it lines up with no level above it. Indent it like its siblings.")
        last_depths[upper] = depth
    draft = TableDraft(table)
    draft.drop_root = True
    draft.sentences.append("Each line is a label, below the last line that is indented less or is its heading.")
    draft.add_rows(codes or [""] * len(texts), names or texts, above)
    nest_by_codes(draft)
    return draft.finish()


def _refuse_hidden_cells(texts: Sequence[str]) -> None:
    """The names of a flat list do not all hold a list after a colon, or the same rare sign."""
    choices = []
    if sum(bool(COLON_LIST.match(text)) and "," in text for text in texts) * 2 > len(texts):
        choices.append(choice("The names after the colon are below the one before it.", form="edges"))
    for sign in "$^~¦¬@=":
        least = 2 if sign in "$@=" else 1  # A price or an address has one.
        if sum(text.count(sign) - text.count(" $") >= least for text in texts) > len(texts) * 0.7:
            choices.append(choice(f"{sign!r} stands between a table's cells.", delimiter=sign))
            choices.append(choice(f"{sign!r} stands between levels.", path_separator=sign))
    if choices and len(texts) > 2:
        raise UnclearFileError(f"a line such as {texts[0]!r:.60} may hold several names.", [*choices, _FLAT])


def _heading_depths(numbers: Sequence[int], texts: Sequence[str]) -> list[int]:
    """A heading may end in a colon, be in capitals, or follow a blank line."""
    follow_gaps = (number > before + 1 for before, number in pairwise([-1, *numbers]))
    looks = [(text.endswith(":") for text in texts), in_capitals(texts), follow_gaps]
    return next(filter(None, (heading_depths(list(look)) for look in looks)), [])


def _header_row(lines: Sequence[Line], options: TaxonomyOptions, is_usual: bool) -> int:
    """The last line above the labels. A title or a header has nothing below it, and is unlike the other lines."""
    named = (_HEADERS | {key_of(column) for column in options.columns}) - {""}
    numbers = [number for number, _ in lines]
    texts = [_unquoted(text).strip() for _, text in lines]
    has_paths = any(SEPARATOR in text for text in texts)
    is_possible = False
    for index, text in enumerate(texts[:-1][:_TITLE_LINES]):
        rest = texts[index + 1 :]
        if ">" in text or _depth_and_text(lines[index + 1][1])[0] > 0 or any(other.startswith(text) for other in rest):
            break
        if CODE_AND_NAME.match(text) and (split_codes(texts)[0] or text[0].isdigit()):
            break
        is_possible = len(texts) > 2
        is_above_codes = len(rest) > 2 and all(split_codes(rest)[0] or [""])
        follows_gap = index == 0 or numbers[index] > numbers[index - 1] + 1
        is_known = key_of(text) in named or ((is_usual or has_paths or is_above_codes) and is_column_name(text))
        is_title = is_above_codes and (len(text.split()) > 2 or index > 0 or numbers[index] + 1 < numbers[index + 1])
        if is_title or (is_known and (follows_gap or has_paths)):
            return numbers[index]
        is_usual = is_usual or is_above_codes
    if is_possible and options.form == "table":
        return numbers[0]
    if is_possible and (is_usual or numbers[0] + 1 < numbers[1] == numbers[2] - 1):
        choices = [choice("It is a title.", header_row=numbers[0]), choice("It is a label.", header_row=0)]
        raise UnclearFileError(f"line {numbers[0]}: {texts[0]!r:.60} may be a title, or a label.", choices)
    return 0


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
