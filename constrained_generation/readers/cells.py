"""Cleans a taxonomy table's cells of what programs add: quotes, `.0`, brackets, and marks for a blank."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, starmap

from constrained_generation.files.headers import level_of
from constrained_generation.files.markup import without_brackets
from constrained_generation.files.profile import Column, is_code
from constrained_generation.files.rows import SAMPLE_ROWS
from constrained_generation.files.table import PROFILE_ROWS
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import join_path
from constrained_generation.readers.roles import role_of

_FLOAT_OR_BLANK = re.compile(r"(-?\d+\.0)?")
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(.*?) *'|'(\d.*)|"(.*)"|""")
"""How people keep a spreadsheet from turning `01` into 1."""
_WRITTEN_LIST = re.compile(r"(\[[^\[\]]*\])?")
_LIST_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))""")
_FOR_BLANK = {"-", "–", "na", "NA", "n/a", "N/A", "null", "NULL", "nan", "NaN", "\\N"}


def cleaned_columns(written: dict[str, Sequence[str]]) -> dict[str, list[str]]:
    columns = {name: _cleaned(name, cells) for name, cells in written.items()}
    _blank_marks(columns)
    return columns


def _cleaned(name: str, written: Sequence[str]) -> list[str]:
    cells = list(dict.fromkeys(written))
    texts = list(map(clean, cells))
    if "<" in "".join(texts):
        texts = list(map(without_brackets, texts))
    if all(map(_KEPT_AS_TEXT.fullmatch, texts)) and (len(texts) > 2 or not level_of(name)):  # `'90s` is a name.
        texts = [_KEPT_AS_TEXT.sub(r"\1\2\3\4", text) for text in texts]
    elif role_of(name) != "name" and not level_of(name) and all(map(_FLOAT_OR_BLANK.fullmatch, texts)):
        texts = [text.removesuffix(".0") for text in texts]  # Whole numbers are often saved as 1.0.
    elif all(map(_WRITTEN_LIST.fullmatch, texts)) and any("," in text for text in texts):
        texts = list_cells(name, [list(map("".join, _LIST_ITEM.findall(text[1:-1]))) for text in texts])
    return list(written if texts == cells else map(dict(zip(cells, texts, strict=True)).__getitem__, written))


def list_cells(name: str, lists: Sequence[Sequence[str]]) -> list[str]:
    """Lists that start alike and end differently are paths. Others get a line for each item."""
    starts, ends = ({items[index] for items in lists if items} for index in (0, -1))
    are_paths = role_of(name) == "path" or (role_of(name) is None and len(starts) * 3 < len(ends) > 0.7 * len(lists))
    return [join_path(items) if are_paths else "\n".join(items) for items in lists]


def _blank_marks(columns: dict[str, list[str]]) -> None:
    """Some files write `-`, `na` or `<blank>` for a blank. Such a mark recurs, or is the only word among codes."""
    counts = {name: Counter(cells[:: 1 + len(cells) // PROFILE_ROWS]) for name, cells in columns.items()}
    among_codes: Counter[str] = Counter()
    for count in counts.values():
        [(commonest, times), *others] = count.most_common(SAMPLE_ROWS)
        if times > 2 and others and not is_code(commonest) and all(is_code(cell) for cell, _ in others):
            among_codes[commonest] += 1
    unusual = {cell for cell, times in among_codes.items() if times > 1}
    usual = _FOR_BLANK | ({"None"} if any(starmap(_has_only_none, pairwise(columns.values()))) else set())
    for index, (name, cells) in enumerate(columns.items()):
        marks = (usual | unusual if index else unusual) & counts[name].keys()
        mark = max(sorted(marks), key=counts[name].__getitem__, default="")
        are_indents = not any(cell.strip("-– ") for cell in counts[name])
        is_own = role_of(name) in ("id", "code", "parent", "name") and mark not in unusual
        if counts[name][mark] > counts[name][""] and not are_indents and not is_own:
            blanked = ["" if cell == mark else cell for cell in cells]
            recurs = mark != "NA" and sum(count[mark] for count in counts.values()) > 1  # `NA` may be North America.
            if recurs or mark == "None" or (Column(name, blanked).holds_codes and not level_of(name)):
                cells[:] = blanked


def _has_only_none(upper: Sequence[str], lower: Sequence[str]) -> bool:
    """Whether `None` is all that stands below some name. Beside `Nuts` and `Milk`, it is a label."""
    pairs = set(zip(upper, lower, strict=True)) if "None" in lower else set()
    return bool({above for above, cell in pairs if above} - {above for above, cell in pairs if cell != "None"})
