"""One path a line, `A > B > C`, perhaps after an id: `7 - A > B` or `7 : A > B`."""

import re
from collections.abc import Callable, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.labels.path_text import SEPARATOR, join_path, split_path
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.nodes import EMPTY_NAME, TOP, Nodes
from constrained_generation.readers.separators import path_splitter

Line = tuple[int, str]
"""(Its number, its text)"""

_ID_MARKS = [
    re.compile(rf"([^\s>]+?){mark}(?=[^>\s])") for mark in (r"\s+[-–:=]\s+", r" *\t\s*", r":\s+", r"\s*[,;|]\s*")
]
_SAMPLE = 2000


def read_path_lines(lines: Sequence[Line], separator: str | None) -> Taxonomy:
    texts = [text.strip() for _, text in lines]
    texts = [_unquote(text) if text[0] == '"' else text for text in texts]
    ids = None
    if mark := _id_mark(texts[:: 1 + len(texts) // _SAMPLE], separator):
        ids = []
        for at, text in enumerate(texts):
            if not (found := mark.match(text)):
                raise HidecError(f"line {lines[at][0]}: {text!r:.60} has no id, unlike other lines. Add one, or a #.")
            ids.append(found[1])
            rest = text[found.end() :]
            texts[at] = _unquote(rest) if rest[0] == '"' else rest
    nodes = Nodes()
    add_written_paths(nodes, texts, ids, separator, lambda at: f"line {lines[at][0]}")
    return nodes.build()


def add_written_paths(
    nodes: Nodes, texts: Sequence[str], ids: Sequence[str] | None, separator: str | None, place: Callable[[int], str]
) -> list[int]:
    """The node of each path."""
    separator, split = (separator, split_path) if separator == SEPARATOR else path_splitter(texts, separator)
    found: list[int] = []
    by_path: dict[str, int] = {"": TOP}
    links = []
    try:
        for at, text in enumerate(texts):
            if ids is None and separator == SEPARATOR and (known := nodes.below_known_path(text)) is not None:
                found.append(known)  # As most lines are.
                continue
            if separator != SEPARATOR or text.count(">") != text.count(SEPARATOR) or "  " in text or "\t" in text:
                text = join_path(split(text))
            if len(text) > MAX_NESTING:
                check_limit(text.count(SEPARATOR) + 1, MAX_NESTING, "the number of names in the path")
            if ids is None:
                known = nodes.below_known_path(text)  # Now that it is written our way.
                found.append(nodes.path(split_path(text)) if known is None else known)
                continue
            above, _, name = text.rpartition(SEPARATOR)
            if not name or text[0] == " " or " >  > " in text:
                raise HidecError(EMPTY_NAME)
            found.append(nodes.add(ids[at] or text, split_path(name)[0] if ">" in name else name))
            by_path.setdefault(text, found[-1])
            links.append(above)
        for above, node in zip(links, found, strict=False):
            while above not in by_path:  # An ancestor without a line of its own has its path as its id.
                by_path[above] = nodes.add(above, split_path(above)[-1])
                nodes.link(by_path[above], node)
                node, above = by_path[above], above.rpartition(SEPARATOR)[0]
            nodes.link(by_path[above], node)
    except HidecError as error:
        raise HidecError(f"{place(min(len(found), len(texts) - 1))}: {error}") from None
    return found


def add_paths(
    nodes: Nodes, paths: Sequence[Sequence[str]], ids: Sequence[str] | None, place: Callable[[int], str]
) -> list[int]:
    """The node of each list of names."""
    return add_written_paths(nodes, [join_path(path) for path in paths], ids, SEPARATOR, place)


def _unquote(text: str) -> str:
    """As a spreadsheet saves a cell that holds a comma or a quote."""
    is_quoted = text[-1] == '"' and len(text) > 2 and '"' not in text[1:-1].replace('""', "")
    return text[1:-1].replace('""', '"').strip() if is_quoted else text


def _id_mark(sample: Sequence[str], separator: str | None) -> re.Pattern[str] | None:
    """Ids differ from line to line, and the paths after them start alike. The start of a top-level name does not."""
    for mark in _ID_MARKS:
        found = [match for text in sample if (match := mark.match(text))]
        ids = {match[1] for match in found}
        if len(found) < 0.7 * len(sample) or len(ids) < 0.7 * len(found):
            continue
        rests = [match.string[match.end() :] for match in found]
        split = path_splitter(rests, separator)[1]
        share_tops = len({split(rest)[0] for rest in rests}) < len(rests) and any(len(split(r)) > 1 for r in rests)
        if share_tops or all(re.search(r"\d", id_) for id_ in ids):
            return mark
    return None
