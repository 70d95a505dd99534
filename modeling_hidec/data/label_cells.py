"""Turns cells into labels as they are written. What a separator inside one means is settled later."""

import ast
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import spell_columns
from constrained_generation.files.markup import uris_in
from constrained_generation.files.messages import quoted
from constrained_generation.files.numbers import Number, has_spare_zero, value_of
from constrained_generation.files.rows import refuse_faulty
from constrained_generation.files.text import clean
from constrained_generation.labels.lookup import Label
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.separators import NO_SEPARATOR
from modeling_hidec.core.table_cells import plain_cell
from modeling_hidec.data.rows import Cells, Records, cell_at, is_blank

LABEL_SEPARATORS = ("\n", "|", ";", ",", "#")
ESCAPED_COMMA = "\\,"
_BARE_COMMA = re.compile(r"(?<!\\),")
_WRITTEN_LIST = re.compile(r"""[\[({]\s*[\[(]?\s*["'].*["'][\s,)\]]*[\])}]|\[[\d\s,.]*\]""", re.DOTALL)
"""A printed list, tuple or set of texts in quotes, of lists of those, or of numbers."""
BARE_LIST = re.compile(r"\[([^][]*)\]|\{([^{}]*)\}")
"""As Java and databases print one: `[Tea, Toys]`."""
_WRITTEN_OBJECT = re.compile(r"""[\[\s]*\{\s*["'][^"']+["']\s*:""")
"""The start of a printed object, or of a list of them."""
_SPACE_BETWEEN_QUOTES = re.compile(r"(?<=['\"])\s+(?=['\"])")
_BRACKETED_TAGS = re.compile(r"(<[\w.#+-]+>)+")
SPACED_TAGS = re.compile(r"(?=.* )(?:(?=[^ ]*\w[._:-]+\w)[\w.:+-]++(?: +|$))+")
"""Names such as `cs.AI` or `web_widget` hold no spaces, so a space may stand between them."""
_OBJECT_KEYS = ("uri", "path", "name", "label", "title", "term", "text", "value", "id", "code")
"""An object in a cell stands for the first of these that it has."""
_INDICATORS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True, "x": True}
_MOST_NESTED = 5


class OneLabel(str):
    """A text that its format marks as exactly one label: not several, and not one name of a list that is a path."""


class LabelColumns(NamedTuple):
    columns: list[str]
    meaning: str | None
    """What several columns or a list in a cell are, as a value of `--label-lists`. None leaves it to the labels."""

    def describe(self) -> str:
        are_levels = len(self.columns) > 1 and self.meaning == "path"
        listed = quoted(self.columns, 20)
        if self.meaning == "indicators" and len(self.columns) > 1:
            return f"{listed}, as a yes or no for each"
        return f"the levels {listed}" if are_levels else listed

    def options(self, table: Records) -> dict[str, str]:
        """Those that ask for these columns."""
        options = {"label_column": spell_columns(self.columns, table.columns)}
        if self.meaning in ("labels", "indicators"):
            options["label_lists"] = self.meaning
        return options


def labels_of(place: str, row: Cells, source: LabelColumns, cell_of: Callable[[Cells, str], Any]) -> list[Label] | None:
    """A row's labels, or None if its cells are blank. `cell_of` gives the cell of a single column of labels."""
    columns = source.columns
    try:
        cells = [cell_at(row, column) for column in columns]
        refuse_faulty(cells)
        if len(columns) == 1 and source.meaning != "indicators":
            cells = [cell_of(row, columns[0])]
        if all(cell is None or (isinstance(cell, str) and not clean(cell)) for cell in cells):
            return None
        if source.meaning == "indicators":
            return _indicated(columns, cells)
        if source.meaning == "path" and len(columns) > 1:
            names = _names(cells)
            if "" in names:
                raise HidecError(f"{columns[names.index('')]!r} is empty, but a deeper level is not. Fill it in.")
            return [names] if names else []
        labels = [label for cell in cells for label in labels_in(cell)]
        return list(map(_alone, labels)) if len(columns) > 1 else labels
    except HidecError as error:
        raise HidecError(f"{place}: {error}") from None


def _alone(label: Label) -> Label:
    """A name in a column of its own does not continue the path of the column before."""
    is_name = type(label) is str and not any(sign in label for sign in LABEL_SEPARATORS)
    return OneLabel(label) if is_name and value_of(str(label)) is None else label


def labels_in(cell: Any) -> list[Label]:
    """A cell is empty, one label, or a list of labels. A label is a text or a list of names."""
    cell = _without_objects(parsed_cell(cell), _MOST_NESTED)
    labels: list[Label] = []
    for item in cell if isinstance(cell, list) else [cell]:
        label = _names(item) if isinstance(item, list) else _name(item)
        if isinstance(label, str) and (bracketed := uris_in(label) or _tags_in(label)):
            labels += map(OneLabel, bracketed)
        elif label:
            labels.append(OneLabel(label) if isinstance(item, OneLabel) else label)
    return labels


def _tags_in(text: str) -> list[str]:
    """Stack Exchange writes `<tea><green-tea>`."""
    return text[1:-1].split("><") if _BRACKETED_TAGS.fullmatch(text) else []


def is_indicator(value: Any) -> bool:
    return str(value).strip().lower() in _INDICATORS


def _indicated(columns: Sequence[str], cells: Sequence[Any]) -> list[Label]:
    """The columns that hold a 1. In a single column of lists, the positions that do, from 0."""
    names = columns
    if len(columns) == 1 and isinstance(listed := parsed_cell(cells[0]), list):
        cells = listed
        names = [str(position) for position in range(len(listed))]
    filled = {name: cell for name, cell in zip(names, cells, strict=True) if not is_blank(cell)}
    for name, cell in filled.items():
        if not is_indicator(cell):
            raise HidecError(f"with --label-lists indicators, {name!r} should hold 0 or 1, not {cell!r:.60}.")
    return [OneLabel(name) for name, cell in filled.items() if _INDICATORS[str(cell).strip().lower()]]


def _without_objects(value: Any, depth: int) -> Any:
    """The value with each object replaced by the label or the labels that it stands for."""
    if isinstance(value, Mapping) and depth:
        return _without_objects(_content(value), depth - 1)
    if not isinstance(value, list) or not depth:
        return value
    items: list[Any] = []
    for item in value:
        plain = _without_objects(item, depth - 1)
        holds_several = isinstance(item, Mapping) and isinstance(plain, list) and not isinstance(item.get("path"), list)
        items += plain if holds_several else [plain]
    return items


def _content(object_: Mapping[str, Any]) -> Any:
    """`{"name": "Tea", "url": ...}` is Tea, `{"taxonomy": [...]}` is its list, and `{"Tea": 1, "Toys": 0}` is Tea."""
    for key in _OBJECT_KEYS:
        if not is_blank(object_.get(key)):
            return object_[key]
    if all(map(is_indicator, object_.values())):
        return _indicated(list(object_), list(object_.values()))
    if len(object_) == 1:
        return next(iter(object_.values()))
    raise HidecError(f"cannot tell which key of {object_!r:.80} is the label. In JSON, give --label-column COLUMN.KEY.")


def parsed_cell(cell: Any) -> Any:
    """A list or an object as JSON, Python or numpy prints it into a CSV cell. Any other cell comes back as it is."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    is_object = bool(_WRITTEN_OBJECT.match(text))
    if not is_object and not _WRITTEN_LIST.fullmatch(text):
        return cell
    if '"' not in text and "'" not in text:
        return text[1:-1].replace(",", " ").split()
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str)
    has_commas = "'," in text or '",' in text  # numpy prints none.
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return plain_cell(ast.literal_eval(text if has_commas else _SPACE_BETWEEN_QUOTES.sub(",", text)))
    if is_object:
        raise HidecError(f"{text!r:.60} is not whole JSON. Mend it, or give --label-column with another column.")
    return text


def _names(values: list[Any]) -> list[str]:
    """The names of a path, without the empty ones at its end."""
    names = [_name(value) for value in values]
    while names and not names[-1]:
        names.pop()
    return names


def _name(value: Any) -> str:
    if isinstance(value, Number):
        return value
    if isinstance(value, str):
        return clean(str(value))  # `str` turns a subclass, such as numpy's, into a plain text.
    if value is None:
        return ""
    if isinstance(value, bool):
        raise HidecError(f"a label should be a text, not {value!r}. For yes or no, give --label-lists indicators.")
    if not isinstance(value, int | float):
        raise HidecError(f"a label should be a text or a list of names, not {value!r:.60}. See --label-column.")
    return Number(int(value) if isinstance(value, float) and value.is_integer() else value)


def split_labels(text: str, separator: str) -> list[str]:
    """The labels in a text, without padding and without empty ones. A comma after a backslash is part of a name."""
    if separator == NO_SEPARATOR:
        return [text]
    if separator == "," and BARE_LIST.fullmatch(text):
        text = text[1:-1]
    pieces = _BARE_COMMA.split(text) if separator == "," else text.split(separator)
    return [piece.strip().replace(ESCAPED_COMMA, ",") for piece in pieces if piece.strip()]


def name_list(labels: Sequence[Label], is_stated: bool = False) -> tuple[str, ...]:
    """A row's labels if all are single names, so that together they could be one path. Else nothing.

    Those that their format marks as separate are one only if the user has stated it.
    """
    names = tuple(label for label in labels if isinstance(label, str) and SEPARATOR not in label)
    are_separate = not is_stated and any(isinstance(name, OneLabel) for name in names)
    return names if len(names) == len(labels) and not are_separate else ()


def distinct_name_lists(rows: Sequence[Sequence[Label]]) -> set[tuple[str, ...]]:
    """The lists of two or more names in the rows. Each may be one path, or several labels."""
    return {name_list(row) for row in rows if len(row) > 1} - {()}


def mark_doubtful_codes(rows: Sequence[list[Label]], is_delimited: bool, are_exact: bool) -> None:
    """Leave as a `Number` each label of one source that may have lost a zero, and no other.

    In a delimited file any digits may have been a number. If one of them still has such a zero, none was lost.
    A cell that is stored as a number has a format of its own, and says nothing about the others.
    """
    numbers = []
    for labels in rows:
        paths = [label for label in labels if isinstance(label, list)]
        for names in (labels, *paths):
            numbers += [(names, at, name) for at, name in enumerate(names) if _may_be_number(name, is_delimited)]
    are_exact = are_exact or (is_delimited and any(has_spare_zero(str(name)) for _, _, name in numbers))
    for names, at, name in numbers:
        names[at] = str(name) if are_exact or has_spare_zero(str(name)) else Number(name)


def _may_be_number(name: Label, is_delimited: bool) -> bool:
    return isinstance(name, Number) or (is_delimited and type(name) is str and value_of(name) is not None)
