"""Reads written labels without a taxonomy. What their separators and lists mean must show in the labels themselves."""

import re
from collections.abc import Callable, Collection, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.separators import NO_SEPARATOR, detect_separator, path_splitter, split_at
from modeling_hidec.data.label_cells import split_labels
from modeling_hidec.data.label_matching import name_list
from modeling_hidec.data.options import ReadOptions

Path = tuple[str, ...]


def infer_paths(
    rows: Sequence[Sequence[Label]], options: ReadOptions, place_of: Callable[[str], str]
) -> tuple[list[list[Path]], list[str]]:
    """(Each row's paths, what was chosen). `place_of` finds the first row with a given label."""
    notes = []
    lists = {names for row in rows if len(names := name_list(row)) > 1}
    are_paths = options.label_lists == "path" if options.label_lists else _form_a_tree(lists, rows)
    if lists and not options.label_lists:
        meaning, other = ("one path", "labels") if are_paths else ("several labels", "path")
        notes.append(f"A list such as {list(min(lists))!r:.100} is read as {meaning} (or give --label-lists {other}).")
    if are_paths:
        rows = [[names] if (names := name_list(row)) else row for row in rows]

    texts = sorted({label for row in rows for label in row if isinstance(label, str)})
    within = options.path_separator or detect_separator(texts)
    if within == "|" and not options.path_separator and not _form_a_tree({tuple(split_at(t, "|")) for t in texts}, []):
        within = SEPARATOR
    between = options.label_separator or _detect_label_separator(texts, within, place_of)
    parts = {text: split_labels(text, between) for text in texts}
    if between == "," and not options.label_separator:
        tops = _tops(texts, within)
        parts = {text: _split_before(text, tops, within) for text in texts}
    split = path_splitter([part for pieces in parts.values() for part in pieces], within)[1]
    paths = {text: [tuple(split(part)) for part in pieces] for text, pieces in parts.items()}
    if within not in (SEPARATOR, ">", NO_SEPARATOR) and not options.path_separator:
        notes.append(f"{within!r} is read as the separator within paths (or give --path-separator none).")
    if between != NO_SEPARATOR and not options.label_separator:
        notes.append(f"{between!r} is read as the separator between labels (or give --label-separator none).")
    return [[path for x in row for path in (paths[x] if isinstance(x, str) else [tuple(x)])] for row in rows], notes


def _form_a_tree(lists: Collection[Path], rows: Sequence[Sequence[Label]]) -> bool:
    """Paths start from a few names, which come nowhere else unless a child repeats its parent. Tags come anywhere."""
    if any(isinstance(label, str) and ">" in label for row in rows for label in row):
        return False
    firsts = {names[0] for names in lists} | {row[0] for row in rows if len(row) == 1 and isinstance(row[0], str)}
    return bool(lists) and all(name == names[0] or name not in firsts for names in lists for name in names[1:])


def _tops(texts: Sequence[str], within: str) -> set[str]:
    return {re.split(r"[\n|;]", split_at(text, within)[0])[0].strip() for text in texts}


def _split_before(text: str, tops: set[str], within: str) -> list[str]:
    """Names hold commas too, so a comma splits only before a top-level name."""
    parts: list[str] = []
    for piece in text.split(","):
        if parts and not (within.strip() in piece and split_at(piece.strip(), within)[0] in tops):
            parts[-1] += "," + piece
        else:
            parts.append(piece)
    return [part.strip() for part in parts]


def _detect_label_separator(texts: Sequence[str], within: str, place_of: Callable[[str], str]) -> str:
    """After such a separator comes a top-level name again."""
    tops = _tops(texts, within)
    for separator in ("\n", "|", ";"):
        cells = [split_labels(text, separator) for text in texts if separator in text and separator != within]
        later = [split_at(part, within) for parts in cells for part in parts[1:]]
        if later and (separator == "\n" or sum(path[0] in tops for path in later) * 2 >= len(later)):
            return separator
        are_flat = not any(within.strip() in text for text in texts)
        if later and (are_flat or all(within.strip() in part for parts in cells for part in parts)):
            text = next(text for text in texts if separator in text)
            raise HidecError(
                f"{place_of(text)}: {text!r} may be one label or several. Give --label-separator {separator!r} or "
                f"--label-separator none, or --path-separator {separator!r} if it is a path, or give --taxonomy."
            )
    return "," if any(len(_split_before(text, tops, within)) > 1 for text in texts) else NO_SEPARATOR
