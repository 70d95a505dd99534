"""One path a line, `A > B > C`, perhaps after an id: `7 - A > B` or `7 : A > B`."""

import re
from collections.abc import Sequence

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.lines import Line
from constrained_generation.readers.nodes import Nodes
from constrained_generation.readers.separators import path_splitter
from constrained_generation.readers.written_paths import Place, add_written_paths

_AFTER_ID = (r"\s+[-–:=]\s+", r" *\t\s*", r":\s+", r"\s*[,;|]\s*")
_ID_PATTERNS = [re.compile(rf"(?P<id>[^\s>]+?){mark}(?=[^>\s])") for mark in _AFTER_ID]
_SAMPLE_LINES = 2000
_MOST = 0.7
"""The share of lines that must start with an id, and of those ids that must be distinct."""


def read_path_lines(lines: Sequence[Line], separator: str | None) -> Taxonomy:
    def place(index: int) -> str:
        number, _ = lines[index]
        return f"line {number}"

    texts = [text.strip() for _, text in lines]
    texts = [_unquote(text) if text[0] == '"' else text for text in texts]
    sample = texts[:: 1 + len(texts) // _SAMPLE_LINES]
    ids = None
    if id_pattern := _detect_id_pattern(sample, separator):
        ids, texts = _split_off_ids(texts, id_pattern, place)
    nodes = Nodes()
    add_written_paths(nodes, texts, ids, separator, place)
    return nodes.build()


def _split_off_ids(texts: Sequence[str], id_pattern: re.Pattern[str], place: Place) -> tuple[list[str], list[str]]:
    """(The ids, the written paths after them)"""
    ids = []
    paths = []
    for index, text in enumerate(texts):
        match = id_pattern.match(text)
        if match is None:
            raise HidecError(f"{place(index)}: {text!r:.60} has no id, unlike other lines. Add one, or a #.")
        ids.append(match["id"])
        path = text[match.end() :]
        paths.append(_unquote(path) if path[0] == '"' else path)
    return ids, paths


def _unquote(text: str) -> str:
    """Undo the quoting that a spreadsheet gives a cell with a comma or a quote in it.

    `text` starts with a quote. It comes back unchanged unless it is one whole quoted cell.
    """
    inner = text[1:-1]
    has_lone_quote = '"' in inner.replace('""', "")
    if inner and text.endswith('"') and not has_lone_quote:
        return inner.replace('""', '"').strip()
    return text


def _detect_id_pattern(sample: Sequence[str], separator: str | None) -> re.Pattern[str] | None:
    """The pattern of the id at the start of each line, or None if the lines have no ids.

    A name such as `Do - it` also looks like an id and a path, but it starts many lines, while ids
    differ. Ids must also hold digits, or be followed by paths that share top-level names.
    """
    for pattern in _ID_PATTERNS:
        matches = [match for text in sample if (match := pattern.match(text))]
        ids = {match["id"] for match in matches}
        if len(matches) < _MOST * len(sample) or len(ids) < _MOST * len(matches):
            continue
        rests = [match.string[match.end() :] for match in matches]
        split = path_splitter(rests, separator).split
        paths = [split(rest) for rest in rests]
        share_tops = len({path[0] for path in paths}) < len(paths)
        if share_tops and any(len(path) > 1 for path in paths):
            return pattern
        if all(re.search(r"\d", id_) for id_ in ids):
            return pattern
    return None
