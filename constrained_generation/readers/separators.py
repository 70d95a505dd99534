"""Finds what separates the names in written paths, and splits them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from constrained_generation.files.limits import MAX_NESTING
from constrained_generation.files.markup import is_markup, is_uri
from constrained_generation.files.messages import quoted, warn
from constrained_generation.labels.path_text import SEPARATOR, split_path
from constrained_generation.readers.choices import ChoiceError
from constrained_generation.readers.plausibility import MOST_GUESSED_LEVELS

_RARE_IN_NAMES = ("->", "=>", ">>", ">", "→", "»", "›", "::")
_COMMON_IN_NAMES = (" / ", "--", "|", "/", "\\", " - ", ":")
PATH_SEPARATORS = _RARE_IN_NAMES + _COMMON_IN_NAMES
"""The separators other than `SEPARATOR`, in the order in which they are tried."""
NO_SEPARATOR = "none"
_SAMPLE_TEXTS = 5000
_COMPARISON = re.compile(r"(?<![\d>=-])>=? ?[$€£]?\d")
"""As in `Age >65`."""


class PathSplitter(NamedTuple):
    separator: str
    split: Callable[[str], list[str]]
    """From a written path to its names."""


def split_at(text: str, separator: str) -> list[str]:
    """The names of a written path.

    `SEPARATOR` comes with escapes. A separator without `>` may also stand at either end, as in `/A/B`.
    A URI is never split.
    """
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
    step = 1 + len(texts) // _SAMPLE_TEXTS
    sample = [text for text in dict.fromkeys(texts[::step]) if not is_markup(text)]
    for separator in PATH_SEPARATORS:
        paths = [split_at(text, separator) for text in sample]
        deep_paths = [path for path in paths if len(path) > 1 and all(path)]
        if not deep_paths:
            continue
        if separator == ">" and all(text.count(">") == len(_COMPARISON.findall(text)) for text in sample):
            continue
        if separator in _RARE_IN_NAMES:
            return _if_not_too_deep(separator, deep_paths)
        top_counts = Counter(path[0] for path in paths)
        with_shared_top = sum(top_counts[path[0]] > 1 for path in deep_paths)
        if with_shared_top * 2 > len(deep_paths) and len(deep_paths) * 3 >= len(paths):
            return _if_not_too_deep(separator, deep_paths)
    return SEPARATOR


def _if_not_too_deep(separator: str, paths: Sequence[Sequence[str]]) -> str:
    deepest = max(paths, key=len)
    if len(deepest) > MOST_GUESSED_LEVELS:
        raise ChoiceError(
            f"split at {separator!r}, {separator.join(deepest)!r:.80} would be {len(deepest)} levels deep. "
            f"Give --path-separator none, or --path-separator {separator!r} if it is so.",
            {"path_separator": NO_SEPARATOR},
            {"path_separator": separator},
        )
    return separator


def path_splitter(texts: Sequence[str], separator: str | None = None) -> PathSplitter:
    """How to split any of `texts`. Without a `separator`, it is detected.

    Among paths such as `A > B`, a `>` without its spaces splits only after a path that is known
    from the others. So `A>C` is a path, while `A > Length >5 m` has two names.
    """
    chosen = separator or detect_separator(texts)
    if chosen != SEPARATOR or all(text.count(">") == text.count(SEPARATOR) for text in texts):
        return PathSplitter(chosen, lambda text: split_at(text, chosen))

    split = partial(_split_after_known_paths, known_paths=_known_paths(texts))
    unsplit = []
    for text in texts:
        first_name, _, _ = text.partition(SEPARATOR)
        if ">" in first_name and "\\>" not in text and ">" in split(text)[0]:
            unsplit.append(text)
    if unsplit and separator is None and not all(_COMPARISON.search(text) or "<" in text for text in unsplit):
        problem = f"in {quoted(unsplit)}, '>' may separate names, or be part of one."
        raise ChoiceError(problem, {"path_separator": ">"}, {"path_separator": SEPARATOR})
    if unsplit:
        warn(f"In {quoted(unsplit)}, '>' is read as part of a name. If it separates names, give --path-separator '>'.")
    return PathSplitter(SEPARATOR, split)


def _known_paths(texts: Sequence[str]) -> set[str]:
    """The texts that are a single name, and whatever stands before a ` > ` in any text."""
    known = {text for text in texts if ">" not in text}
    for text in texts:
        ancestor, _, _ = text.rpartition(SEPARATOR)
        while ancestor and ancestor not in known:
            known.add(ancestor)
            ancestor, _, _ = ancestor.rpartition(SEPARATOR)
    return known


def _split_after_known_paths(text: str, known_paths: set[str]) -> list[str]:
    """Split at each ` > `, and at a bare `>` where what comes before it is a known path."""
    if text.count(">") == text.count(SEPARATOR) or "\\>" in text:
        return split_path(text)
    names: list[str] = []
    for name in split_path(text):
        while ">" in name and len(names) <= MAX_NESTING:
            before, _, after = name.partition(">")
            before = before.strip()
            after = after.strip()
            if not after or SEPARATOR.join([*names, before]) not in known_paths:
                break
            names.append(before)
            name = after
        names.append(name)
    return names
