"""One name a line, indented below its parent. Bullets and Markdown headings are allowed; a number becomes the id."""

import re
from collections.abc import Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.path_lines import Line

BULLET = re.compile(r"\s*[-*+•◦▪–] +")
HEADING = re.compile(r"(#{1,6}) +")
NUMBERED = re.compile(r"(\d+(?:\.\d+)*)[.)]?\s+(?:[-–:]\s+)?(\S.*)")


def read_outline(lines: Sequence[Line]) -> Taxonomy:
    indents, names = [], []
    for _, text in lines:
        if heading := HEADING.match(text):
            indents.append(len(heading[1]) - 7)  # Above every line that is not a heading.
        else:
            indents.append(len(text[: len(text) - len(text.lstrip())].expandtabs(4)))
        mark = heading or BULLET.match(text)
        names.append(text[mark.end() if mark else 0 :].strip())
    numbered = [match for name in names if (match := NUMBERED.fullmatch(name))]
    has_ids = len({match[1] for match in numbered}) == len(names)
    nodes, found = Nodes(), list[int]()
    for at, above in enumerate(parents_by_indent(indents, [number for number, _ in lines], "line")):
        parent = TOP if above == TOP else found[above]
        found.append(nodes.add(*numbered[at].groups()) if has_ids else nodes.child(parent, names[at]))
        if has_ids:
            nodes.link(parent, found[at])
    return nodes.build(drop_root=True)


def parents_by_indent(indents: Sequence[int], numbers: Sequence[int], unit: str) -> list[int]:
    """For each item, the position of the last one before it that is indented less."""
    parents, open_items = [], list[int]()
    for at, indent in enumerate(indents):
        closed = indent
        while open_items and indents[open_items[-1]] >= indent:
            closed = indents[open_items.pop()]
        if closed != indent and indent >= 0:
            raise HidecError(f"{unit} {numbers[at]}: it lines up with no level above it. Indent it like its siblings.")
        parents.append(open_items[-1] if open_items else TOP)
        open_items.append(at)
        check_limit(len(open_items), MAX_NESTING, f"{unit} {numbers[at]}: the depth of the outline")
    return parents
