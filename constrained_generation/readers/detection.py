"""Tells a taxonomy file's form from its first lines."""

import re
from collections.abc import Sequence

from constrained_generation.files.grid import Known, Row, count_known, header_position
from constrained_generation.files.headers import key_of
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.outline import BULLET, HEADING, NUMBERED
from constrained_generation.readers.roles import is_plain_column_name
from constrained_generation.readers.separators import detect_separator
from constrained_generation.readers.skos import XML_START

_JSON = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[{"\]]|$))')
_TURTLE = re.compile(r"\s*(@prefix\s|@base\s|(PREFIX|BASE)\s.*<|<\w+:[^\s>]*>(\s+(a\s|<|\w*:)|\s*$))", re.IGNORECASE)
_YAML_KEY = re.compile(r"\s*(?:- +)?([^\t]+?):(\s*$|\s+#|\s+[\[{&*|]|\s)")
_ONE_COLUMN = {"path", "paths", "fullpath", "categorypath", "category", "name", "label", "breadcrumb"}


def is_comment(line: str) -> bool:
    """`#1 sellers` is a name."""
    return line.startswith("#") and (not line[1:2].isalnum() or (":" in line and ">" not in line))


def detect_syntax(head: str, file_name: str) -> str | None:
    """The forms that have a grammar. The file's name settles only what its content leaves open."""
    lines = [line for line in head.split("\n") if line.strip() and not is_comment(line.lstrip())]
    if not lines:
        return None
    if _JSON.match(lines[0]) or (lines[0].startswith(("//", "/*")) and any(map(_JSON.match, lines[1:5]))):
        return "json"
    if _TURTLE.match(lines[0]) or XML_START.match(head):
        return "skos"
    if lines[0].startswith("format-version:") or any(line.strip() == "[Term]" for line in lines):
        return "obo"
    keys = [key for line in lines if (key := _YAML_KEY.match(line))]
    opens_blocks = any(key[2] != " " or is_plain_column_name(key[1]) for key in keys)
    starts_so = lines[0].startswith(("- ", "---", "%YAML", "{", "[")) or _YAML_KEY.match(lines[0])
    shaped = sum(bool(line[0] == " " or line.startswith("- ") or _YAML_KEY.match(line)) for line in lines)
    is_plain_below = any(line[0] == " " for line in lines) and len(keys) < len(lines) and "- " not in head
    if lines[0].strip() == "---" or (starts_so and opens_blocks and shaped == len(lines) and not is_plain_below):
        return "yaml"
    is_named = re.search(r"\.ya?ml(\.gz)?$", file_name, re.IGNORECASE)
    return "yaml" if is_named and (keys or not any(line[0] == " " for line in lines)) and starts_so else None


def has_header(sample: Sequence[Row], known: Known) -> bool:
    """A header's names come nowhere else in the table, while a node called `Name` has children or a parent."""
    start = header_position(sample, known)
    cells = [cell.strip() for cell in sample[start][1] if cell.strip()]
    others = {cell.strip() for at, (_, row) in enumerate(sample) if at != start for cell in row}
    if len(cells) == 1:
        is_parent = any(cell.startswith(cells[0] + SEPARATOR) for cell in others)
        return start == 0 and key_of(cells[0]) in _ONE_COLUMN and not is_parent and len(sample[0][1]) == 1
    fresh = [cell for cell in cells if cell not in others]
    plain, names = count_known(fresh, is_plain_column_name), count_known(fresh, known)
    return plain > 1 or (len(fresh) == len(cells) and plain > 0 and (start == 0 or names > 1))


def detect_layout(lines: Sequence[str], delimiter: str, file_name: str) -> str:
    """For text without a header: "outline", "numbered", "cells" or "paths"."""
    has_headings = any(line.startswith("##") and HEADING.match(line) for line in lines)
    lines = [line for line in lines if line.strip() and not is_comment(line)]
    paths = sum(SEPARATOR in line for line in lines)
    if paths * 3 >= len(lines) > 0 or (paths and not any("\t" in line or line[0] == " " for line in lines)):
        return "paths"
    if any("\t" in line.strip() for line in lines):
        return "cells"
    indents = {line[: len(line) - len(line.lstrip())] for line in lines}
    if has_headings or len(indents) > 1 or all(map(BULLET.match, lines)):
        return "outline"
    numbered = [match for line in lines if (match := NUMBERED.fullmatch(line.strip()))]
    if any(">" in line for line in lines):
        return "paths"
    if delimiter == " ":
        return "cells"
    if len({match[1] for match in numbered}) == len(lines):
        return "numbered" if detect_separator([match[2] for match in numbered]) == SEPARATOR else "paths"
    is_named = re.search(r"\.csv(\.gz)?$", file_name, re.IGNORECASE) and any(delimiter in line for line in lines)
    return "cells" if is_named or _count_split(lines, delimiter) * 2 > len(lines) else "paths"


def detect_delimiter(lines: Sequence[str]) -> str:
    """For text without a header, whose rows may differ in length."""
    lines = [line.strip() for line in lines if not is_comment(line)]
    if any("\t" in line for line in lines):
        return "\t"
    pairs = [line.split() for line in lines]
    are_codes = all(len(pair) == 2 and re.fullmatch(r"[A-Z]*\d[\w.-]*", word) for pair in pairs for word in pair)
    if are_codes and {first for first, _ in pairs} & {second for _, second in pairs}:
        return " "
    return max(";,", key=lambda delimiter: _count_split(lines, delimiter))


def _count_split(lines: Sequence[str], delimiter: str) -> int:
    """Within a name, a space follows a comma."""
    return sum(line.count(delimiter) > line.count(delimiter + " ") for line in lines)
