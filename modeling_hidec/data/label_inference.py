"""Reads written labels without a taxonomy. What their separators and lists mean must then show in the labels."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from constrained_generation.files.markup import is_uri
from constrained_generation.files.messages import quoted, warn
from constrained_generation.files.profile import MOST
from constrained_generation.files.readings import UnclearFileError, choice
from constrained_generation.labels.lookup import Label
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.separators import (
    MOST_GUESSED_LEVELS,
    NO_SEPARATOR,
    PATH_SEPARATORS,
    detect_separator,
    path_splitter,
    split_at,
)
from modeling_hidec.data.label_cells import (
    BARE_LIST,
    ESCAPED_COMMA,
    SPACED_TAGS,
    OneLabel,
    distinct_name_lists,
    name_list,
    split_labels,
)
from modeling_hidec.data.options import ReadOptions

Path = tuple[str, ...]
Rows = Sequence[Sequence[Label]]
PlaceOf = Callable[[str], str]
"""From a label to where the first row with it stands."""
_ENOUGH_JOINED = 3
"""Names hold commas too. It takes this many different lists to show that commas separate labels."""


def infer_paths(rows: Rows, options: ReadOptions, place_of: PlaceOf) -> tuple[list[list[Path]], list[str]]:
    """(Each row's paths, notes for the user on what was detected)"""
    notes = []
    meaning = options.label_lists
    if not meaning and (lists := distinct_name_lists(rows)):
        meaning, other = ("path", "labels") if _are_paths(lists, rows) else ("labels", "path")
        read_as = "one path" if meaning == "path" else "several labels"
        notes.append(f"A list such as {list(min(lists))!r:.100} is read as {read_as} (or give --label-lists {other}).")
    if meaning == "path":
        rows = [[names] if (names := name_list(row, bool(options.label_lists))) else row for row in rows]

    texts = written_labels(rows)
    single = {label for row in rows for label in row if isinstance(label, OneLabel)}
    cells = [text for text in texts if text not in single]
    in_paths = options.path_separator or detect_path_separator(texts)
    between = options.label_separator or _detect_label_separator(cells, in_paths, place_of)
    if in_paths not in (options.path_separator, SEPARATOR, ">"):
        notes.append(f"{in_paths!r} is read as the separator within paths (or give --path-separator none).")
    if between not in (options.label_separator, NO_SEPARATOR):
        notes.append(f"{between!r} is read as the separator between labels (or give --label-separator none).")
    if uris := list(filter(is_uri, texts)):
        warn(f"Labels such as {quoted(uris, 1)} are URIs, and have no names or parents. Give them with --taxonomy.")

    labels = {text: [text] if text in single else split_labels(text, between) for text in texts}
    if between == "," and not options.label_separator:
        labels |= _split_before_paths(cells, in_paths)
    split = path_splitter([label for own in labels.values() for label in own], in_paths, bool(options.path_separator))
    paths = {text: [tuple(split(label)) for label in own] for text, own in labels.items()}

    def paths_of(label: Label) -> list[Path]:
        return paths[label] if isinstance(label, str) else [tuple(label)]

    return [[path for label in row for path in paths_of(label)] for row in rows], notes


def written_labels(rows: Rows) -> list[str]:
    """The distinct labels that are texts, and not yet lists of names."""
    return sorted({label for row in rows for label in row if isinstance(label, str)})


def _are_paths(lists: Collection[Path], rows: Rows) -> bool:
    """Whether `["A", "B"]` is B below A. In `["Toys", "Toys--Kites"]`, the second is a path by itself."""
    signs = [sign for sign in PATH_SEPARATORS if sign not in (":", " - ")]
    for first, *others in lists:
        if all(name.startswith(tuple(first + sign for sign in signs)) for name in others):
            return False
    lone_names = {(row[0],) for row in rows if len(row) == 1 and isinstance(row[0], str)}
    if any(">" in text for text in written_labels(rows)) or not _form_a_tree({*lists, *lone_names}):
        return False
    choices = [choice("Each name is a label.", label_lists="labels"), choice("It is one path.", label_lists="path")]
    if len(longest := max(lists, key=len)) > MOST_GUESSED_LEVELS:
        raise UnclearFileError(f"The list {list(longest)!r:.100} would be a path {len(longest)} levels deep.", choices)
    starts = {names[:2] for names in lists}
    if lone_names and len(starts) > 2 * len({second for _, second in starts}):  # A tag such as `urgent` follows any.
        raise UnclearFileError(f"The list {list(min(lists))!r:.100} may be one path, or several labels.", choices)
    return True


def _form_a_tree(lists: Collection[Path]) -> bool:
    """A tag may stand anywhere in a list. A top-level name stands only first, unless its own child repeats it."""
    lower_names = {name for first, *others in lists for name in others if name != first}
    return lower_names.isdisjoint(names[0] for names in lists)


def detect_path_separator(texts: Sequence[str]) -> str:
    """A bar or a slash also stands between labels, as in `Action/Comedy` beside `Comedy/Drama`."""
    separator = detect_separator(texts)
    is_tags = separator == "|" and not _form_a_tree({tuple(split_at(text, "|")) for text in texts})
    is_tags |= separator == "/" and len(_joined_by("/", texts, SEPARATOR)) >= _ENOUGH_JOINED
    return SEPARATOR if is_tags else separator


def _detect_label_separator(texts: Sequence[str], in_paths: str, place_of: PlaceOf) -> str:
    """A sign separates labels if top-level names mostly follow it. A line break always does."""
    if any(ESCAPED_COMMA in text for text in texts):  # Only where commas separate does one in a name need a backslash.
        return ","
    if all(map(BARE_LIST.fullmatch, texts)) and any("," in text for text in texts):
        return ","
    tops = _top_names(texts, in_paths)
    has_paths = any(in_paths.strip() in text for text in texts)

    def one_or_several(text: str, sign: str) -> UnclearFileError:
        choices = [
            choice(f"{sign!r} stands between labels.", label_separator=sign),
            choice(f"{sign!r} is part of a name.", label_separator=NO_SEPARATOR),
        ]
        if sign in "|;/" and not has_paths:
            choices.append(choice(f"{sign!r} stands between the levels of a path.", path_separator=sign))
        return UnclearFileError(f"{place_of(text)}: {text!r:.80} may be one label or several.", choices)

    for sign in "\n|;".replace(in_paths, ""):
        lists = {text: labels for text in texts if len(labels := split_labels(text, sign)) > 1}
        later = [split_at(label, in_paths)[0] for labels in lists.values() for label in labels[1:]]
        if later and (sign == "\n" or sum(name in tops for name in later) * 2 >= len(later)):
            return sign
        # The sign is part of a name if it would cut a bare name off a path, or cut a few names into pieces that
        # never stand alone. Otherwise nothing tells.
        pieces = {label for labels in lists.values() for label in labels}
        is_rare = len(texts) > max(2 * len(lists), 5) and pieces.isdisjoint(texts)
        if lists and (all(in_paths.strip() in piece for piece in pieces) if has_paths else not is_rare):
            raise one_or_several(next(iter(lists)), sign)
    if _split_before_paths(texts, in_paths):
        return ","
    spaced = [text for text in texts if " " in text]
    has_dots = re.search("[._:]", "".join(spaced))  # Hyphens alone show too little, as in `Wi-Fi set-up`.
    if has_dots and len(spaced) >= _ENOUGH_JOINED and all(map(SPACED_TAGS.fullmatch, spaced)):
        return " "
    for sign in "#,+/ ".replace(in_paths, ""):
        joined = _joined_by(sign, texts, in_paths)
        if len(joined) >= {"#": 1, ",": _ENOUGH_JOINED}.get(sign, math.inf):
            return sign
        if len(joined) >= (_ENOUGH_JOINED if sign == "/" else 1):
            raise one_or_several(joined[0], sign)
    return NO_SEPARATOR


def _joined_by(sign: str, texts: Sequence[str], in_paths: str) -> list[str]:
    """The texts with the sign, if what it joins are labels in their own right.

    They are if there are far fewer pieces than texts, if most of what follows the sign also starts some text, or if
    some does and most come in other lists too. With a space, what comes first must be a label as well, which `Not` in
    `Not spam` is not.
    """
    pieces = {text: split_labels(text, sign) for text in texts}
    tops = {text: [split_at(label, in_paths)[0] for label in own] for text, own in pieces.items()}
    joined = [text for text in texts if len(tops[text]) > 1]
    later = [name for text in joined for name in tops[text][1:]]
    firsts = {names[0] for names in tops.values() if names}
    counts = Counter(name for names in tops.values() for name in names)
    recur = [counts[name] > 1 for text in joined for name in tops[text]]
    are_mixed = sign not in "/ " and sum(recur) * 2 > len(recur)
    are_labels = sum(name in firsts for name in later) > (0.1 if are_mixed else 0.5) * len(later)
    are_few = len({label for own in pieces.values() for label in own}) < 0.7 * len(texts)
    if sign == " ":
        are_labels &= sum(name in pieces for name in later) * 2 > len(later)  # Tags also stand alone, unlike words.
        return joined if are_labels and (are_few or len(firsts & {*later, *texts}) >= MOST * len(firsts)) else []
    return joined if are_labels or (are_few and are_mixed) else []


def _top_names(texts: Sequence[str], in_paths: str) -> set[str]:
    """The name with which each text starts, up to any sign that may begin another label."""
    return {re.split(r"[\n|;]", split_at(text, in_paths)[0])[0].strip() for text in texts}


def _split_before_paths(texts: Sequence[str], in_paths: str) -> dict[str, list[str]]:
    """Names hold commas too, so one splits only before a path from the top. If none does, there is no result."""
    tops = _top_names(texts, in_paths)
    split = {}
    for text in texts:
        labels: list[str] = []
        for piece in text.split(","):
            if not labels or (in_paths.strip() in piece and split_at(piece.strip(), in_paths)[0] in tops):
                labels.append(piece)
            else:
                labels[-1] += "," + piece
        split[text] = [label.strip() for label in labels]
    has_escapes = any(ESCAPED_COMMA in text for text in texts)
    return split if any(labels[1:] for labels in split.values()) and not has_escapes else {}
