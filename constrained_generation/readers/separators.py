"""Finds what separates the names in written paths, and splits them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from constrained_generation.files.limits import MAX_NESTING
from constrained_generation.files.markup import is_markup, is_uri
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import MOST
from constrained_generation.files.readings import UnclearFileError, choice
from constrained_generation.labels.path_text import SEPARATOR, join_path, split_path

_RARE_IN_NAMES = ("->", "=>", ">>", ">", "→", "»", "›", "::")
PATH_SEPARATORS = (*_RARE_IN_NAMES, " / ", "--", "|", "/", "\\", " - ", ":")
"""The separators other than `SEPARATOR`, in the order in which they are tried."""
NO_SEPARATOR = "none"
MOST_GUESSED_LEVELS = 12
"""A detected separator, or a list taken as a path, may give a tree this deep. Real taxonomies are shallower."""
_SAMPLE_TEXTS = 2000
_NO_SEPARATING = re.compile(r"(?<![\d>=-])>=? ?[$€£]?\d|<")
"""As in `Age >65`, or in markup."""


def split_at(text: str, separator: str) -> list[str]:
    """The names of a written path. A separator without `>` may also stand at either end. A URI is never split."""
    if separator == SEPARATOR:
        return split_path(text)
    if separator == NO_SEPARATOR or is_uri(text):
        return [text]
    if ">" not in separator:
        text = text.removeprefix(separator).removesuffix(separator)
    return [name.strip() for name in text.split(separator)]


def detect_separator(texts: Sequence[str]) -> str:
    """The separator within the written paths, or `SEPARATOR` if they show none.

    A sign that names also hold, such as `/`, counts only if it splits a third of the texts, and
    most of those then share their first name with another text.
    """
    if any(SEPARATOR in text for text in texts):
        return SEPARATOR
    sample = [text for text in dict.fromkeys(texts[:: 1 + len(texts) // _SAMPLE_TEXTS]) if not is_markup(text)]
    for separator in PATH_SEPARATORS:
        with_sign = [text for text in sample if separator in text]
        if separator == ">" and all(text.count(">") == len(_NO_SEPARATING.findall(text)) for text in with_sign):
            continue
        paths = [split_at(text, separator) for text in with_sign]
        deep = [path for path in paths if len(path) > 1 and all(path)]
        tops = Counter([*sample, *(path[0] for path in paths)])
        is_borne_out = sum(tops[path[0]] > 1 for path in deep) * 2 > len(deep) and len(deep) * 3 >= len(sample)
        if deep and (separator in _RARE_IN_NAMES or is_borne_out):
            deepest = max(deep, key=len)
            if len(deepest) > MOST_GUESSED_LEVELS:
                problem = f"{separator.join(deepest)!r:.80} would be a path {len(deepest)} levels deep."
                raise _name_or_path(problem, separator, NO_SEPARATOR)
            return separator
    return SEPARATOR


def _name_or_path(problem: str, sign: str, otherwise: str) -> UnclearFileError:
    as_name = choice(f"{sign!r} is part of a name.", path_separator=otherwise)
    return UnclearFileError(problem, [choice(f"{sign!r} stands between levels.", path_separator=sign), as_name])


def path_splitter(texts: Sequence[str], separator: str, is_given: bool) -> Callable[[str], list[str]]:
    """How to split any of `texts`.

    Among paths such as `A > B`, a `>` without its spaces splits only after a path that is known
    from the others. So `A>C` is a path, while `A > Length >5 m` has two names.
    """
    if separator == "/":
        return _slash_splitter(texts)
    unspaced = [text for text in texts if text.count(">") != text.count(SEPARATOR) and "\\>" not in text]
    if separator != SEPARATOR or not unspaced:
        return partial(split_at, separator=separator)
    known = {text for text in texts if ">" not in text}
    for text in texts:
        while (text := text.rpartition(SEPARATOR)[0]) and text not in known:
            known.add(text)

    def split(text: str) -> list[str]:
        names: list[str] = []
        for name in split_path(text):
            while ">" in name and "\\>" not in text and len(names) <= MAX_NESTING:
                before, _, after = map(str.strip, name.partition(">"))
                if not after or SEPARATOR.join([*names, before]) not in known:
                    break
                names.append(before)
                name = after
            names.append(name)
        return names

    doubtful = [text for text in unspaced if ">" in split(text)[0] and not _NO_SEPARATING.search(text)]
    if doubtful and not is_given:
        raise _name_or_path(f"in {quoted(doubtful)}, '>' may separate names, or be part of one.", ">", SEPARATOR)
    return split


def _slash_splitter(texts: Sequence[str]) -> Callable[[str], list[str]]:
    """Where nearly each parent has a line too, one that has none and a single child is half a name, as in `I/O`."""
    listed = {tuple(split_at(text, "/")[:MOST_GUESSED_LEVELS]) for text in texts}
    children = Counter(route[:-1] for route in {path[:end] for path in listed for end in range(2, len(path) + 1)})
    halves = {parent for parent, count in children.items() if count == 1 and parent not in listed}
    if not halves or len(children.keys() - listed) > (1 - MOST) * len(children):
        return partial(split_at, separator="/")

    def split(text: str) -> list[str]:
        pieces = tuple(split_at(text, "/"))
        ends = [end for end in range(len(pieces) + 1) if end > MOST_GUESSED_LEVELS or pieces[:end] not in halves]
        return ["/".join(pieces[start:end]) for start, end in pairwise(ends)]

    return split


def standard_paths(texts: Sequence[str], separator: str | None, was_detected: bool = False) -> list[str]:
    """The paths as `join_path` writes them. Without a `separator`, it is detected."""
    chosen = separator or detect_separator(texts)
    split = path_splitter(texts, chosen, is_given=bool(separator) and not was_detected)

    def is_standard(text: str) -> bool:
        return text.count(">") == text.count(SEPARATOR) and "  " not in text and "\t" not in text

    return [text if chosen == SEPARATOR and is_standard(text) else join_path(split(text)) for text in texts]
