"""Reads written labels without a taxonomy.

What their separators and lists mean must then show in the labels themselves.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.markup import is_uri
from constrained_generation.files.messages import quoted, warn
from constrained_generation.files.profile import MOST
from constrained_generation.files.readings import Reading
from constrained_generation.labels.lookup import Label
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.plausibility import MOST_GUESSED_LEVELS
from constrained_generation.readers.separators import (
    NO_SEPARATOR,
    PATH_SEPARATORS,
    detect_separator,
    path_splitter,
    split_at,
)
from modeling_hidec.data.label_cells import (
    ESCAPED_COMMA,
    OneLabel,
    are_separate,
    distinct_name_lists,
    name_list,
    split_labels,
)
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.unclear import unclear

Path = tuple[str, ...]
Rows = Sequence[Sequence[Label]]
PlaceOf = Callable[[str], str]
"""From a label to where the first row with it stands."""
_ENOUGH_JOINED = 3
"""Names hold commas too. It takes this many different lists to show that commas separate labels."""


def infer_paths(rows: Rows, options: ReadOptions, place_of: PlaceOf) -> tuple[list[list[Path]], list[str]]:
    """(Each row's paths, notes for the user on what was detected)"""
    notes: list[str] = []
    if _lists_are_paths(rows, options, notes):
        rows = [row if are_separate(row) and not options.label_lists else _as_one_path(row) for row in rows]
    texts = written_labels(rows)
    single_labels = {label for row in rows for label in row if isinstance(label, OneLabel)}
    paths_by_text = _split_texts(texts, single_labels, options, place_of, notes)
    if uris := list(filter(is_uri, texts)):
        warn(f"Labels such as {quoted(uris, 1)} are URIs, and have no names or parents. Give them with --taxonomy.")

    row_paths = []
    for row in rows:
        paths = []
        for label in row:
            if isinstance(label, str):
                paths += paths_by_text[label]
            else:
                paths.append(tuple(label))
        row_paths.append(paths)
    return row_paths, notes


def written_labels(rows: Rows) -> list[str]:
    """The distinct labels that are texts, and not yet lists of names."""
    return sorted({label for row in rows for label in row if isinstance(label, str)})


def _lists_are_paths(rows: Rows, options: ReadOptions, notes: list[str]) -> bool:
    """Whether `["A", "B"]` is B below A, rather than two labels. Adds what it detects to `notes`."""
    if options.label_lists:
        return options.label_lists == "path"
    lists = distinct_name_lists(rows)
    if not lists:
        return False
    has_written_paths = any(isinstance(label, str) and ">" in label for row in rows for label in row)
    lone_names = {row[0] for row in rows if len(row) == 1 and isinstance(row[0], str)}
    example = f"A list such as {list(min(lists))!r:.100}"
    if not has_written_paths and not any(map(_repeats_parent, lists)) and _form_a_tree(lists, lone_names):
        longest = max(lists, key=len)
        if len(longest) > MOST_GUESSED_LEVELS:
            readings = [
                Reading("Each name in a list is a label.", "several labels a row", {"label_lists": "labels"}),
                Reading("A list is one path.", "one label a row", {"label_lists": "path"}),
            ]
            raise unclear(f"The list {list(longest)!r:.100} would be a path {len(longest)} levels deep.", readings)
        notes.append(f"{example} is read as one path (or give --label-lists labels).")
        return True
    notes.append(f"{example} is read as several labels (or give --label-lists path).")
    return False


def _repeats_parent(labels: Path) -> bool:
    """Whether each label after the first is a written path below it, as in `["Toys", "Toys--Kites"]`."""
    first, *others = labels
    starts = tuple(first + separator for separator in PATH_SEPARATORS if separator not in (":", " - "))
    return all(label.startswith(starts) for label in others)


def _form_a_tree(lists: Collection[Path], lone_names: Collection[str] = ()) -> bool:
    """Whether the lists are paths rather than sets of tags.

    A tag may stand anywhere in a list. A top-level name stands only first or alone, except where
    a child repeats the name at the top of its own path.
    """
    top_names = {names[0] for names in lists}.union(lone_names)
    lower_names = {name for first, *others in lists for name in others if name != first}
    return top_names.isdisjoint(lower_names)


def _as_one_path(labels: Sequence[Label]) -> Sequence[Label]:
    names = name_list(labels)
    return [names] if names else labels


def _split_texts(
    texts: list[str],
    single_labels: Collection[str],
    options: ReadOptions,
    place_of: PlaceOf,
    notes: list[str],
) -> dict[str, list[Path]]:
    """The paths that each text holds, one only for `single_labels`. Adds the separators that it detects to `notes`."""
    cells = [text for text in texts if text not in single_labels]
    path_separator = options.path_separator
    if not path_separator:
        path_separator = detect_path_separator(texts)
        if path_separator not in (SEPARATOR, ">", NO_SEPARATOR):
            notes.append(f"{path_separator!r} is read as the separator within paths (or give --path-separator none).")
    label_separator = options.label_separator
    if not label_separator:
        label_separator = _detect_label_separator(cells, path_separator, place_of)
        if label_separator != NO_SEPARATOR:
            notes.append(
                f"{label_separator!r} is read as the separator between labels (or give --label-separator none)."
            )

    labels_by_text = {text: [text] for text in single_labels}
    top_names = _top_names(cells, path_separator)
    at_paths = {text: _split_at_commas(text, top_names, path_separator) for text in cells if label_separator == ","}
    if not options.label_separator and not _has_escaped_commas(cells) and any(own[1:] for own in at_paths.values()):
        labels_by_text |= at_paths
    else:
        labels_by_text |= {text: split_labels(text, label_separator) for text in cells}
    all_labels = [label for labels in labels_by_text.values() for label in labels]
    split = path_splitter(all_labels, path_separator).split
    return {text: [tuple(split(label)) for label in labels] for text, labels in labels_by_text.items()}


def detect_path_separator(texts: Sequence[str]) -> str:
    """A bar also stands between labels, so it counts only if the texts then form a tree."""
    separator = detect_separator(texts)
    if separator == "|" and not _form_a_tree({tuple(split_at(text, "|")) for text in texts}):
        return SEPARATOR
    return separator


def _detect_label_separator(texts: Sequence[str], path_separator: str, place_of: PlaceOf) -> str:
    """A sign separates labels if top-level names mostly follow it. A line break always does."""
    top_names = _top_names(texts, path_separator)
    path_sign = path_separator.strip()
    if _has_escaped_commas(texts):  # Only where commas separate does one in a name need a backslash.
        return ","
    for separator in ("\n", "|", ";"):
        if separator == path_separator:
            continue
        with_separator = [text for text in texts if separator in text]
        cells = [split_labels(text, separator) for text in with_separator]
        later_labels = [label for labels in cells for label in labels[1:]]
        if not later_labels:
            continue
        from_the_top = sum(split_at(label, path_separator)[0] in top_names for label in later_labels)
        if separator == "\n" or from_the_top * 2 >= len(later_labels):
            return separator

        # The sign is part of a name if it would cut a bare name off a path, or cut a few names into pieces that
        # never stand alone. Otherwise nothing tells.
        has_paths = any(path_sign in text for text in texts)
        is_rare = len(texts) > max(2 * len(with_separator), 5)
        if is_rare and not has_paths and set(texts).isdisjoint(label for labels in cells for label in labels):
            continue
        pieces_are_paths = all(path_sign in label for labels in cells for label in labels)
        if pieces_are_paths or not has_paths:
            raise _one_or_several(with_separator[0], separator, place_of, may_be_path=not has_paths)
    if any(len(_split_at_commas(text, top_names, path_separator)) > 1 for text in texts):
        return ","
    for sign in ("#", ",", "+", " "):
        joined = _joined_by(sign, texts, path_separator)
        if joined and (sign == "#" or (sign == "," and len(joined) >= _ENOUGH_JOINED)):
            return sign
        if joined:
            raise _one_or_several(joined[0], sign, place_of)
    return NO_SEPARATOR


def _one_or_several(text: str, sign: str, place_of: PlaceOf, may_be_path: bool = False) -> HidecError:
    readings = [
        Reading(f"{sign!r} stands between labels.", "several labels", {"label_separator": sign}),
        Reading(f"{sign!r} is part of a name.", "one label", {"label_separator": NO_SEPARATOR}),
    ]
    if may_be_path:
        readings.append(Reading(f"{sign!r} stands between the levels of a path.", "one path", {"path_separator": sign}))
    return unclear(f"{place_of(text)}: {text!r:.80} may be one label or several.", readings)


def _has_escaped_commas(texts: Sequence[str]) -> bool:
    return any(ESCAPED_COMMA in text for text in texts)


def _joined_by(sign: str, texts: Sequence[str], path_separator: str) -> list[str]:
    """The texts with the sign, if what it joins are labels in their own right.

    They are if most of what follows the sign also starts some text, or if some does and most come in other
    lists too. With a space, what comes first must be a label as well, which `Not` in `Not spam` is not.
    """
    cells = [split_labels(text, sign) for text in texts]
    tops = [[split_at(label, path_separator)[0] for label in labels] for labels in cells if labels]
    later = [name for names in tops for name in names[1:]]
    firsts = {names[0] for names in tops}
    counts = Counter(name for names in tops for name in names)
    listed = [name for names in tops if len(names) > 1 for name in names]
    are_mixed = sign != " " and sum(counts[name] > 1 for name in listed) * 2 > len(listed)
    if sum(name in firsts for name in later) <= (0.1 if are_mixed else 0.5) * len(later):
        return []
    if sign == " " and len(firsts.intersection(later).union(firsts.intersection(texts))) < MOST * len(firsts):
        return []
    return [text for text, labels in zip(texts, cells, strict=True) if len(labels) > 1]


def _top_names(texts: Sequence[str], path_separator: str) -> set[str]:
    """The name with which each text starts, up to any sign that may begin another label."""
    names = set()
    for text in texts:
        first_part = split_at(text, path_separator)[0]
        names.add(re.split(r"[\n|;]", first_part)[0].strip())
    return names


def _split_at_commas(text: str, top_names: set[str], path_separator: str) -> list[str]:
    """Names hold commas too, so a comma splits only before a path that starts with a top-level name."""
    first, *others = text.split(",")
    labels = [first]
    for piece in others:
        is_path = path_separator.strip() in piece
        if is_path and split_at(piece.strip(), path_separator)[0] in top_names:
            labels.append(piece)
        else:
            labels[-1] += "," + piece
    return [label.strip() for label in labels]
