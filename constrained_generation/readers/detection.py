"""Tells a taxonomy file's form from its first lines."""

import re
from collections.abc import Sequence

from constrained_generation.files.grid import IsKnown, Row, count_known, header_position
from constrained_generation.files.headers import key_of, sub_groups, words_of
from constrained_generation.files.xml_documents import is_xml
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers import annif
from constrained_generation.readers.lines import indentation, is_comment
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outline import BULLET, NUMBERED, is_subheading
from constrained_generation.readers.rdf import RDF_NAMESPACE
from constrained_generation.readers.roles import is_plain_column_name
from constrained_generation.readers.separators import detect_separator
from constrained_generation.readers.staircase import find_staircase, is_code

_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[{"\]]|$))')
_TURTLE_START = re.compile(
    r"\s*(@prefix\s|@base\s|(PREFIX|BASE)\s.*<|<\w+:[^\s>]*>(\s+(a\s|<|\w*:)|\s*$))",
    re.IGNORECASE,
)
_YAML_KEY = re.compile(r"\s*(?:- +)?(?P<key>[^\t]+?):(?P<after>\s*$|\s+#|\s+[\[{&*|]|\s)")
"""`after` is a single space only if plain text follows the colon, as in `Note: misc`."""
_YAML_STARTS = ("- ", "---", "%YAML", "{", "[")
_YAML_FILE_NAME = re.compile(r"\.ya?ml(\.gz)?$", re.IGNORECASE)
_CSV_FILE_NAME = re.compile(r"\.csv(\.gz)?$", re.IGNORECASE)
_CODE = re.compile(r"[A-Z]*\d[\w.-]*")
_SINGLE_COLUMN_HEADERS = {
    *["path", "paths", "fullpath", "categorypath", "breadcrumb"],
    *["category", "name", "label"],
}


def detect_syntax(head: str, file_name: str) -> str | None:
    """One of "json", "skos" (any RDF), "xml", "obo" and "yaml", or None for plain text. `head` is the file's start."""
    lines = [line for line in head.split("\n") if line.strip() and not is_comment(line.lstrip())]
    if not lines:
        return None
    if _is_json(lines):
        return "json"
    if annif.is_vocabulary([line.rstrip().split("\t") for line in lines]):
        return None
    if _TURTLE_START.match(lines[0]):
        return "skos"
    if is_xml(head):
        is_owl_xml = "<Ontology" in head and "<rdf:RDF" not in head
        return "skos" if RDF_NAMESPACE in head and not is_owl_xml else "xml"
    if lines[0].startswith("format-version:") or any(line.strip() == "[Term]" for line in lines):
        return "obo"
    if _is_yaml(lines, head, file_name):
        return "yaml"
    return None


def _is_json(lines: Sequence[str]) -> bool:
    """JSON below a comment counts too, so that its error speaks of JSON."""
    if lines[0].startswith(("//", "/*")):
        return any(map(_JSON_START.match, lines[1:5]))
    return bool(_JSON_START.match(lines[0]))


def _is_yaml(lines: Sequence[str], head: str, file_name: str) -> bool:
    """Many outlines are valid YAML too. The file's name settles only what its content leaves open."""
    if lines[0].strip() == "---":
        return True
    if not lines[0].startswith(_YAML_STARTS) and not _YAML_KEY.match(lines[0]):
        return False
    keys = [match for line in lines if (match := _YAML_KEY.match(line))]
    has_indents = any(line.startswith(" ") for line in lines)
    if _YAML_FILE_NAME.search(file_name) and (keys or not has_indents):
        return True

    has_sure_key = any(match["after"] != " " or is_plain_column_name(match["key"]) for match in keys)
    all_lines_fit = all(line.startswith((" ", "- ")) or _YAML_KEY.match(line) for line in lines)
    is_outline_with_colons = has_indents and len(keys) < len(lines) and "- " not in head
    return has_sure_key and all_lines_fit and not is_outline_with_colons


def expects_header(sample: Sequence[Row], is_known: IsKnown, options: TaxonomyOptions) -> bool:
    """Whether the table that starts with `sample` has a header, by the options or by its content."""
    if options.header:
        return True
    if options.form is not None:
        return options.form == "table"
    return bool(options.columns) or _has_header(sample, is_known)


def _has_header(sample: Sequence[Row], is_known: IsKnown) -> bool:
    """A header's names come nowhere else in the table, unlike a node that is called `Name`."""
    position = header_position(sample, is_known)
    rows = [cells for _, cells in sample]
    header = rows.pop(position)
    names = [cell.strip() for cell in header if cell.strip()]
    other_cells = {cell.strip() for cells in rows for cell in cells}
    if len(names) == 1:
        [name] = names
        # Below a title it must be set apart, or be followed by paths: a flat list may have a node `Name`.
        is_set_apart = position == 0 or sample[position][0] > sample[position - 1][0] + 1
        is_on_top = is_set_apart or any(SEPARATOR in cell for cell in other_cells)
        has_children = any(cell.startswith(name + SEPARATOR) for cell in other_cells)
        return is_on_top and len(header) == 1 and key_of(name) in _SINGLE_COLUMN_HEADERS and not has_children

    unique_names = [name for name in names if name not in other_cells]
    plain_count = count_known(unique_names, is_plain_column_name)
    if plain_count > 1 or _has_sub_columns(unique_names):
        return True
    if not any(map(is_code, names)) and find_staircase(rows[position:]):
        return True
    if plain_count == 0 or len(unique_names) < len(names):
        return False
    return position == 0 or count_known(unique_names, is_known) > 1


def _has_sub_columns(names: Sequence[str]) -> bool:
    """`Sector` and `Sub-sector` are columns, but `Culture` and `Subculture` may be an edge."""
    return any(words_of(group[1])[0] == "sub" for group in sub_groups(names))


def detect_layout(sample: Sequence[str], delimiter: str, file_name: str) -> str:
    """How the lines of a text without a header hold their nodes.

    Returns:
        "paths" for `A > B`, "outline" for indented names, "numbered" for `1.2 Name`, or "cells"
        for rows that `delimiter` splits.
    """
    lines = [line for line in sample if line.strip() and not is_comment(line)]
    if _are_paths(lines):
        return "paths"
    if any("\t" in line.strip() for line in lines):
        return "cells"
    indents = set(map(indentation, lines))
    if any(map(is_subheading, sample)) or len(indents) > 1 or all(map(BULLET.match, lines)):
        return "outline"
    if any(">" in line for line in lines):
        return "paths"
    if delimiter == " ":
        return "cells"

    numbered = [match for line in lines if (match := NUMBERED.fullmatch(line.strip()))]
    if len({match["number"] for match in numbered}) == len(lines):
        names = [match["name"] for match in numbered]
        has_other_separator = detect_separator(names) != SEPARATOR
        return "paths" if has_other_separator else "numbered"

    if _CSV_FILE_NAME.search(file_name) and any(delimiter in line for line in lines):
        return "cells"
    if _count_split_lines(lines, delimiter) * 2 > len(lines):
        return "cells"
    return "paths"


def _are_paths(lines: Sequence[str]) -> bool:
    """A third of the lines hold ` > `, or some do and none has a tab or an indent."""
    paths = sum(SEPARATOR in line for line in lines)
    if not paths:
        return False
    if paths * 3 >= len(lines):
        return True
    return not any("\t" in line or line.startswith(" ") for line in lines)


def detect_delimiter(sample: Sequence[str]) -> str:
    """The delimiter of a text without a header, whose rows may differ in length."""
    lines = [line.strip() for line in sample if not is_comment(line)]
    if any("\t" in line for line in lines):
        return "\t"
    if _are_edges_between_codes([line.split() for line in lines]):
        return " "
    return max([";", ","], key=lambda delimiter: _count_split_lines(lines, delimiter))


def _are_edges_between_codes(rows: Sequence[list[str]]) -> bool:
    """Whether each row is two codes, and some code is both a parent and a child."""
    for words in rows:
        if len(words) != 2 or not all(map(_CODE.fullmatch, words)):
            return False
    parents = {parent for parent, _ in rows}
    children = {child for _, child in rows}
    return bool(parents & children)


def _count_split_lines(lines: Sequence[str], delimiter: str) -> int:
    """The lines with a delimiter that no space follows. A space would suggest a comma within a name."""
    return sum(line.count(delimiter) > line.count(delimiter + " ") for line in lines)
