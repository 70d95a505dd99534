"""One name a line, indented below its parent.

Bullets and Markdown headings are allowed. If each line has a number of its own, that is its id.
"""

import re
from collections.abc import Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.lines import Line, indentation
from constrained_generation.readers.nodes import TOP, Nodes

BULLET = re.compile(r"\s*[-*+•◦▪–] +")
HEADING = re.compile(r"(?P<hashes>#{1,6}) +")
NUMBERED = re.compile(r"(?P<number>\d+(?:\.\d+)*)[.)]?\s+(?:[-–:]\s+)?(?P<name>\S.*)")
_HEADING_INDENT = -7
"""Added to a heading's level of 1 to 6, so that it stands above every line that is no heading."""
_TAB_WIDTH = 4


def is_subheading(line: str) -> bool:
    """Whether the line is a Markdown heading of level 2 or deeper. Level 1 looks like a comment."""
    return line.startswith("##") and bool(HEADING.match(line))


def read_outline(lines: Sequence[Line]) -> Taxonomy:
    indents = []
    names = []
    for _, text in lines:
        indent, name = _parse_line(text)
        indents.append(indent)
        names.append(name)
    numbered = [match for name in names if (match := NUMBERED.fullmatch(name))]
    has_ids = len({match["number"] for match in numbered}) == len(names)
    parent_indices = parents_by_indent(indents, [number for number, _ in lines], "line")

    nodes = Nodes()
    line_nodes: list[int] = []
    for index, parent_index in enumerate(parent_indices):
        parent = TOP if parent_index == TOP else line_nodes[parent_index]
        if has_ids:
            node = nodes.add(numbered[index]["number"], numbered[index]["name"])
            nodes.link(parent, node)
        else:
            node = nodes.child(parent, names[index])
        line_nodes.append(node)
    return nodes.build(drop_root=True)


def _parse_line(text: str) -> tuple[int, str]:
    """(The indent, the text after any heading mark or bullet)"""
    if heading := HEADING.match(text):
        return _HEADING_INDENT + len(heading["hashes"]), text[heading.end() :].strip()
    indent = len(indentation(text).expandtabs(_TAB_WIDTH))
    if bullet := BULLET.match(text):
        text = text[bullet.end() :]
    return indent, text.strip()


def parents_by_indent(indents: Sequence[int], numbers: Sequence[int], unit: str, may_skip: bool = False) -> list[int]:
    """For each item, the index of the last one before it that is indented less, or `TOP`.

    `numbers` and `unit` name the items in errors, as in "line 7". With `may_skip`, siblings need not line up.
    """
    parents = []
    ancestors: list[int] = []  # The previous item and those above it, outermost first.
    for index, indent in enumerate(indents):
        sibling_indent = indent
        while ancestors and indents[ancestors[-1]] >= indent:
            sibling_indent = indents[ancestors.pop()]
        is_heading = indent < 0  # Headings may skip levels.
        if sibling_indent != indent and not is_heading and not may_skip:
            raise HidecError(
                f"{unit} {numbers[index]}: it lines up with no level above it. Indent it like its siblings."
            )
        parents.append(ancestors[-1] if ancestors else TOP)
        ancestors.append(index)
        check_limit(len(ancestors), MAX_NESTING, f"{unit} {numbers[index]}: the depth of the outline")
    return parents
