"""Reads lines that each hold one node: paths, an outline, numbered names, or a flat list."""

import re
from collections.abc import Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import key_of
from constrained_generation.files.rows import SAMPLE_ROWS, BrokenRows
from constrained_generation.files.text import normalise
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.choices import ChoiceError, Outcome
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.lines import Line, indentation, is_comment
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outline import BULLET, HEADING, NUMBERED, is_subheading, read_outline
from constrained_generation.readers.path_lines import read_path_lines
from constrained_generation.readers.roles import is_plain_column_name
from constrained_generation.readers.separators import detect_separator
from constrained_generation.readers.table import read_table

_HEADERS = {"path", "paths", "fullpath", "categorypath", "breadcrumb", "category", "name", "label"}
_TITLE_LINES = 4
_CODED = re.compile(r"(?P<number>[A-Z]{0,2}\d[\dA-Z.-]*?|[A-Z])[.)]?\s+(?:[-–:]\s+)?(?P<name>\S.*)")


def are_paths(lines: Sequence[str]) -> bool:
    """A third of the lines hold ` > `, or some do and none has a tab or an indent."""
    paths = sum(SEPARATOR in line for line in lines)
    return paths > 0 and (paths * 3 >= len(lines) or not any("\t" in line or line[0] == " " for line in lines))


def is_outline(lines: Sequence[str]) -> bool:
    plain = [line for line in lines if not is_comment(line)]
    if are_paths(plain) or any("\t" in line.strip() for line in plain):
        return False
    is_marked = any(map(is_subheading, lines)) or (bool(plain) and all(map(BULLET.match, plain)))
    return is_marked or len(set(map(indentation, plain))) > 1


def read_lines(lines: Sequence[Line], options: TaxonomyOptions, is_column: bool) -> Outcome:
    """`is_column` says that they come from a spreadsheet, where a header is usual."""
    if is_column:
        lines = [(number, normalise(text)) for number, text in lines]
    step = 1 + len(lines) // SAMPLE_ROWS
    sample = [text for _, text in [*lines[:SAMPLE_ROWS], *lines[SAMPLE_ROWS::step]]]
    is_literal = options.form in ("paths", "outline")
    as_outline = options.form == "outline" or (not is_literal and not options.path_separator and is_outline(sample))
    has_headings = as_outline and any(map(is_subheading, sample))  # `# Food` is then no comment.
    lines = [line for line in lines if not is_comment(line[1]) or (has_headings and HEADING.match(line[1]))]

    header_row = options.header_row
    if header_row is None:
        header_row = 0 if is_literal or not lines else _header_row(lines, options, is_column and not as_outline)
    header = f"The labels start below line {header_row}. " if header_row else ""
    if header_row:
        lines = [line for line in lines if line[0] > header_row]
    if not lines:
        raise HidecError("it holds no nodes. Check that the file is whole.")
    if as_outline:
        return Outcome(read_outline(lines), header + "Each line is a label, indented below the one that it belongs to.")
    if not is_literal and not options.path_separator and (rows := _codes_and_names(lines)):
        outcome = read_table(Columns(["code", "name"], rows, BrokenRows("line", options.skip_broken_rows)), options)
        return outcome._replace(description=f"{header}Each line is a code and a name. {outcome.description}")
    taxonomy = read_path_lines(lines, options.path_separator)
    each = "a label" if taxonomy.depth == 1 else "the path to a label"
    return Outcome(taxonomy, f"{header}Each line is {each}.")


def _header_row(lines: Sequence[Line], options: TaxonomyOptions, is_usual: bool) -> int:
    """The last line above the labels. A title or a header has nothing below it, and is unlike the other lines."""
    named = _HEADERS | {key_of(column) for column in options.columns}
    texts = [text.strip() for _, text in lines[:SAMPLE_ROWS]]
    has_paths = any(SEPARATOR in text for text in texts)
    for index, (number, _) in enumerate(lines[: min(_TITLE_LINES, len(lines) - 1)]):
        text = texts[index]
        _, next_text = lines[index + 1]
        if ">" in text or next_text[0].isspace() or any(other.startswith(text) for other in texts[index + 1 :]):
            break
        follows_gap = index == 0 or number > lines[index - 1][0] + 1
        is_known = key_of(text) in named - {""} or ((is_usual or has_paths) and is_plain_column_name(text))
        if is_known and (follows_gap or has_paths):
            return number
        rest = texts[index + 1 :]
        if len(rest) > 2 and not _CODED.fullmatch(text) and all(map(NUMBERED.fullmatch, rest)):
            return number
    if len(lines) < 3 or ">" in texts[0] or lines[1][1][0].isspace() or _CODED.fullmatch(texts[0]):
        return 0
    (first, _), (second, _), (third, _), *_ = lines[:3]
    is_set_apart = second > first + 1 and third == second + 1
    if (is_set_apart or is_usual or options.form == "table") and not any(texts[0] in text for text in texts[1:]):
        if options.form == "table":
            return first
        problem = f"line {first}: {texts[0]!r:.60} may be a title, or a label."
        raise ChoiceError(problem, {"header_row": first}, {"header_row": 0})
    return 0


def _codes_and_names(lines: Sequence[Line]) -> list[tuple[int, list[str]]]:
    """Lines such as `1.2 Tea` as rows of two cells. There are none unless every line has a code of its own."""
    rows = []
    for number, text in lines:
        match = _CODED.fullmatch(text.strip())
        if match is None or ">" in text:
            return []
        rows.append((number, [match["number"], match["name"]]))
    codes, names = zip(*(cells for _, cells in rows), strict=True)
    has_numbers = sum(code[0].isdigit() or code[-1].isdigit() for code in codes) * 2 > len(codes)
    return rows if len(set(codes)) == len(rows) and has_numbers and detect_separator(names) == SEPARATOR else []
