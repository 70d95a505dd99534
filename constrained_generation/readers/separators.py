"""Finds what separates the names in written paths, and splits them."""

from collections import Counter
from collections.abc import Callable, Sequence

from constrained_generation.files.limits import MAX_NESTING
from constrained_generation.files.messages import quoted, warn
from constrained_generation.labels.path_text import SEPARATOR, split_path

PATH_SEPARATORS = ("->", "=>", ">>", ">", "→", "»", "›", "::", " / ", "|", "/", "\\", " - ", ":")
NO_SEPARATOR = "none"
_RARE_IN_NAMES = PATH_SEPARATORS[: PATH_SEPARATORS.index("::") + 1]


def split_at(text: str, separator: str) -> list[str]:
    """`SEPARATOR` is our own form, with its escapes. Any other may also stand at either end, as in `/A/B`."""
    if separator == SEPARATOR:
        return split_path(text)
    if separator == NO_SEPARATOR:
        return [text]
    if ">" not in separator:
        text = text.removeprefix(separator).removesuffix(separator)
    return [name.strip() for name in text.split(separator)]


def detect_separator(texts: Sequence[str]) -> str:
    """A sign that names also hold, such as `/`, counts only if most texts have it and it shows shared parents."""
    if any(SEPARATOR in text for text in texts):
        return SEPARATOR
    sample = list(dict.fromkeys(texts[:: 1 + len(texts) // 5000]))
    for separator in PATH_SEPARATORS:
        paths = [split_at(text, separator) for text in sample]
        split = [path for path in paths if len(path) > 1 and all(path)]
        if split and separator in _RARE_IN_NAMES:
            return separator
        tops = Counter(path[0] for path in paths)
        shared = sum(tops[path[0]] > 1 for path in split)
        if split and shared * 2 > len(split) and len(split) * 3 >= len(paths):
            return separator
    return SEPARATOR


def path_splitter(texts: Sequence[str], separator: str | None = None) -> tuple[str, Callable[[str], list[str]]]:
    """(The separator, a function that splits any of `texts`).

    Among paths such as `A > B`, a `>` without its spaces splits only after a path that is known from the others. So
    `A>C` is a path, while `A > Length >5 m` has two names.
    """
    chosen = separator or detect_separator(texts)
    if chosen != SEPARATOR or all(text.count(">") == text.count(SEPARATOR) for text in texts):
        return chosen, lambda text: split_at(text, chosen)
    parents = {text for text in texts if ">" not in text}
    for text in texts:
        while (text := text.rpartition(SEPARATOR)[0]) and text not in parents:
            parents.add(text)

    def split(text: str) -> list[str]:
        if text.count(">") == text.count(SEPARATOR) or "\\>" in text:
            return split_path(text)
        names: list[str] = []
        for name in split_path(text):
            while ">" in name and len(names) <= MAX_NESTING:
                head, _, rest = (part.strip() for part in name.partition(">"))
                if not rest or SEPARATOR.join([*names, head]) not in parents:
                    break
                names.append(head)
                name = rest
            names.append(name)
        return names

    if whole := [t for t in texts if ">" in t.partition(SEPARATOR)[0] and "\\>" not in t and ">" in split(t)[0]]:
        warn(f"In {quoted(whole)}, '>' is read as part of a name. If it separates names, give --path-separator '>'.")
    return chosen, split
