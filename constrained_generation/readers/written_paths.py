"""Adds the nodes of paths such as `A > B > C`, whether they come from lines, a column or a JSON list."""

from collections.abc import Callable, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.labels.path_text import SEPARATOR, join_path, split_path
from constrained_generation.readers.nodes import EMPTY_NAME, TOP, Nodes
from constrained_generation.readers.separators import PathSplitter, path_splitter

Place = Callable[[int], str]
"""From the index of a path to where it stands in its file, such as "line 7"."""


def add_paths(nodes: Nodes, paths: Sequence[Sequence[str]], ids: Sequence[str] | None, place: Place) -> list[int]:
    """Add paths that are lists of names, and return the node at the end of each."""
    texts = [join_path(path) for path in paths]
    return add_written_paths(nodes, texts, ids, SEPARATOR, place)


def add_written_paths(
    nodes: Nodes,
    texts: Sequence[str],
    ids: Sequence[str] | None,
    separator: str | None,
    place: Place,
) -> list[int]:
    """Add written paths, and return the node at the end of each.

    `ids` holds the id of each such node. Without a `separator`, it is detected.
    """
    splitter = PathSplitter(SEPARATOR, split_path) if separator == SEPARATOR else path_splitter(texts, separator)
    if ids is None:
        return _add_without_ids(nodes, texts, splitter, place)
    return _add_with_ids(nodes, texts, ids, splitter, place)


def _add_without_ids(nodes: Nodes, texts: Sequence[str], splitter: PathSplitter, place: Place) -> list[int]:
    has_standard_separator = splitter.separator == SEPARATOR
    ends: list[int] = []
    try:
        for text in texts:
            # Most paths are an earlier one and a name more, and need no splitting.
            node = nodes.below_known_path(text) if has_standard_separator else None
            if node is None:
                text = _standard_form(text, splitter)
                node = nodes.below_known_path(text)
            if node is None:
                node = nodes.path(split_path(text))
            ends.append(node)
    except HidecError as error:
        raise HidecError(f"{place(len(ends))}: {error}") from None
    return ends


def _add_with_ids(
    nodes: Nodes,
    texts: Sequence[str],
    ids: Sequence[str],
    splitter: PathSplitter,
    place: Place,
) -> list[int]:
    """Nodes are linked only once all are known, since a parent may come after its child."""
    ends: list[int] = []
    parent_paths = []
    node_by_path = {"": TOP}
    try:
        for text, id_ in zip(texts, ids, strict=True):
            text = _standard_form(text, splitter)
            parent_path, _, name = text.rpartition(SEPARATOR)
            if not name or text[0] == " " or " >  > " in text:
                raise HidecError(EMPTY_NAME)
            if ">" in name:
                name = split_path(name)[0]  # Undoes the escape.
            node = nodes.add(id_ or text, name)
            ends.append(node)
            parent_paths.append(parent_path)
            node_by_path.setdefault(text, node)
        for node, parent_path in zip(ends, parent_paths, strict=True):
            _link_upwards(nodes, node, parent_path, node_by_path)
    except HidecError as error:
        index = min(len(ends), len(texts) - 1)
        raise HidecError(f"{place(index)}: {error}") from None
    return ends


def _link_upwards(nodes: Nodes, node: int, parent_path: str, node_by_path: dict[str, int]) -> None:
    """An ancestor without a line of its own is added, with its path as its id."""
    while parent_path not in node_by_path:
        parent = nodes.add(parent_path, split_path(parent_path)[-1])
        node_by_path[parent_path] = parent
        nodes.link(parent, node)
        node = parent
        parent_path, _, _ = parent_path.rpartition(SEPARATOR)
    nodes.link(node_by_path[parent_path], node)


def _standard_form(text: str, splitter: PathSplitter) -> str:
    """The path as `join_path` writes it. Too deep a path is refused."""
    is_standard = (
        splitter.separator == SEPARATOR
        and text.count(">") == text.count(SEPARATOR)
        and "  " not in text
        and "\t" not in text
    )
    if not is_standard:
        text = join_path(splitter.split(text))
    if len(text) > MAX_NESTING:
        check_limit(text.count(SEPARATOR) + 1, MAX_NESTING, "the number of names in the path")
    return text
