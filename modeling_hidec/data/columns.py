"""Chooses the columns that hold the texts and the labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any, TypeVar

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, key_of, level_groups, level_of, words_of
from constrained_generation.files.messages import naming, quoted
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import SEPARATOR
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.rows import Table
from modeling_hidec.inference.input_rows import cell_text, present_columns

# Column names as `key_of` gives them. Those in lists are in the order of preference.
_TITLE_KEYS = [
    *["title", "subject", "headline", "productname", "producttitle", "itemname"],
    *["titel", "betreff", "titre"],
]
_TEXT_KEYS = ["text", "texts", "token", "tokens", "doctoken"]
_BODY_KEYS = [
    *["summary", "abstract", "description", "productdescription", "itemdescription"],
    *["body", "content", "message", "document", "sentence", "review", "question", "query"],
    *["beschreibung", "texte", "texto", "descripción"],
]
_ANY_TEXT_KEYS = [*_TITLE_KEYS, *_TEXT_KEYS, *_BODY_KEYS]
_LABEL_KEYS = ["labels", "label", "doclabel"]
_LIKELY_LABEL_KEYS = {
    *["label", "labels", "category", "categories", "path", "paths", "class", "classes"],
    *["topic", "topics", "tags", "target", "taxonomy", "code", "codes"],
    *["kategorie", "catégorie", "categoría", "categoria"],
}
_LIKELY_LABEL_WORDS = _LIKELY_LABEL_KEYS - {"code", "codes", "path"}
"""These suggest labels even within a longer name. `zip code` and `image path` do not."""
_ROW_NUMBER_KEYS = {"id", "index", "idx", "row", "no", "nr", "unnamed0", "column1"}
_KNOWN_KEYS = {*_ANY_TEXT_KEYS, *_LABEL_KEYS, *_LIKELY_LABEL_KEYS, "id"}

_PROBED_CELLS = 30
"""This many cells of a column are examined to see whether it holds labels."""
_MOST_UNNAMED_LEVELS = 5
"""Every order of up to this many columns is tried as the levels of a path."""

Options = TypeVar("Options", bound=TextOptions)


def is_column_name(cell: str) -> bool:
    return key_of(cell) in _KNOWN_KEYS or level_of(cell) is not None


def like_training(options: Options, table: Table, trained_columns: Sequence[str] | None) -> Options:
    """Unless the user names the text columns, take those of a model's training that the table has."""
    if options.text_column:
        return options
    present = present_columns(trained_columns, table.columns, table.name)
    return replace(options, text_column=present or None)


def text_columns(table: Table, options: TextOptions, taken: Sequence[str] = ()) -> list[str]:
    """A title and the text below it, by their names, or else the one column that is by far the wordiest.

    `taken` are the columns that hold the labels.
    """
    with naming(table.name):
        if options.text_column:
            return find_columns(options.text_column, table.columns, "--text-column")
        free = [column for column in table.columns if column not in taken]
        titles = _with_keys(free, _TITLE_KEYS)
        bodies = _with_keys(free, _TEXT_KEYS) or _with_keys(free, _BODY_KEYS)
        if named := titles + bodies:
            _refuse_repeated_names(named, table, "--text-column")
            return named
        if len(table.columns) == 1 and len(table.columns[0].split()) > 3:
            raise HidecError(f"{table.columns[0]!r:.60} is no header. Add one, or give --format lines.")
        return [_wordiest_column(table, free)]


def _wordiest_column(table: Table, columns: Sequence[str]) -> str:
    """The column with at least twice the letters of any other, apart from those named like labels."""
    letters = {}
    for column in columns:
        if not (_is_named_like_labels(column) or level_of(column) or _is_prediction(column)):
            letters[column] = _mean_letters(table.values(column))
    if any(letters.values()):
        wordiest, *others = sorted(letters, key=letters.__getitem__, reverse=True)
        if all(letters[wordiest] >= 2 * letters[other] for other in others):
            return wordiest
    raise HidecError(f"cannot tell which of {quoted(table.columns, 20)} holds the texts. Give --text-column.")


def _mean_letters(cells: Sequence[Any]) -> float:
    """Letters per text. Paths count as none, since they are labels however long they are."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not texts or _mostly(texts, lambda text: SEPARATOR in text):
        return 0
    letters = sum(character.isalpha() for text in texts for character in text[:1000])
    return letters / len(texts)


def label_columns(table: Table, options: ReadOptions, matcher: Matcher | None) -> list[str]:
    """One column of labels, or several that are the levels of a path."""
    with naming(table.name):
        if options.label_column:
            return find_columns(options.label_column, table.columns, "--label-column")
        if options.text_column:
            texts = find_columns(options.text_column, table.columns, "--text-column")
        else:
            texts = _with_keys(table.columns, _ANY_TEXT_KEYS)
        free = [column for column in table.columns if column not in texts and not _is_prediction(column)]
        found = _label_columns_by_name(free) or _label_columns_by_content(table, free, matcher)
        _refuse_repeated_names(found, table, "--label-column")
        _refuse_label_as_header(found[0], table)
        return found


def _label_columns_by_name(columns: Sequence[str]) -> list[str]:
    if named := _with_keys(columns, _LABEL_KEYS):
        return named[:1]
    groups = level_groups(columns)
    return groups[0] if groups else []


def _label_columns_by_content(table: Table, columns: Sequence[str], matcher: Matcher | None) -> list[str]:
    cells = {}
    for column in columns:
        is_row_number = key_of(column) in _ROW_NUMBER_KEYS and column not in table.class_columns
        if not is_row_number and (values := table.values(column)):
            cells[column] = values

    def columns_with_mostly(test: Callable[[Any], bool]) -> list[str]:
        return [column for column in cells if _mostly(cells[column][:_PROBED_CELLS], test)]

    in_taxonomy = columns_with_mostly(matcher.fits) if matcher else []
    by_name = [column for column in cells if _is_named_like_labels(column) or column in table.class_columns]
    with_paths = columns_with_mostly(_looks_like_path)
    by_elimination = _by_elimination(table, cells)

    # Each clue narrows the choice, unless no candidate shows it.
    candidates = list(cells)
    for with_clue in (in_taxonomy, by_name, with_paths, by_elimination):
        narrowed = [column for column in candidates if column in with_clue]
        if len(narrowed) == 1:
            return narrowed
        candidates = narrowed or candidates

    are_all_labels = 1 < len(candidates) <= _MOST_UNNAMED_LEVELS and set(candidates) <= set(in_taxonomy)
    if matcher and are_all_labels and (combined := _combine(table, candidates, matcher)):
        return combined
    raise HidecError(
        f"cannot tell which of {quoted(table.columns, 20)} holds the labels. "
        "Give --label-column, with commas between several level columns."
    )


def _looks_like_path(cell: Any) -> bool:
    """HTML has `>` too, but not without `<`."""
    text = str(cell)
    return ">" in text and "<" not in text


def _by_elimination(table: Table, cells: Mapping[str, list[Any]]) -> list[str]:
    """The only column left, or of two the one whose cells repeat, as labels do and texts do not."""
    if len(cells) == 1 and len(table.columns) > 1:
        return list(cells)
    if len(cells) == 2:
        return [column for column, values in cells.items() if len(set(map(str, values))) < len(values)]
    return []


def _combine(table: Table, columns: list[str], matcher: Matcher) -> list[str]:
    """What to read of several columns that all hold labels. Nothing if that is unclear.

    If they agree, as an id and a path for the same node do, the first is enough. Otherwise they
    may be the levels of a path, in some order.
    """
    rows = [row for _, row in table.sample[:_PROBED_CELLS]]

    def nodes_in(column: str) -> list[list[list[int]]]:
        return [matcher.nodes(row.get(column)) for row in rows]

    first_nodes = nodes_in(columns[0])
    if all(nodes_in(column) == first_nodes for column in columns[1:]):
        return columns[:1]
    for levels in permutations(columns):
        paths = [[row.get(column) for column in levels] for row in rows]
        if _mostly(paths, lambda path: matcher.fits([path])):
            return list(levels)
    return []


def text_of(place: str, row: Mapping[str, Any], columns: Sequence[str], verbatim: bool = False) -> str:
    """The cells joined by line breaks, and tidied unless `verbatim`. Tokens are joined by spaces."""
    if not any(column in row for column in columns):
        found = quoted(list(row)) or "an empty row"
        raise HidecError(f"{place}: there is no {columns[0]!r}, only {found}. Add it, or give --text-column.")
    parts = []
    for column in columns:
        cell = row.get(column)
        text = cell_text(cell)
        if text is None:
            raise HidecError(f"{place}: {column!r} should hold a text, but holds {cell!r:.60}. See --text-column.")
        if not verbatim:
            text = clean(text).replace("\r\n", "\n").replace("\r", "\n")
        if text:
            parts.append(text)
    return "\n".join(parts)


def _mostly(values: Sequence[Any], test: Callable[[Any], bool]) -> bool:
    """Whether more than half of the values pass the test."""
    return sum(map(test, values)) * 2 > len(values)


def _with_keys(columns: Sequence[str], keys: Sequence[str]) -> list[str]:
    """The columns with these keys, in the order of `keys`, so that the table's order does not matter."""
    return [column for key in keys for column in columns if key_of(column) == key]


def _is_named_like_labels(column: str) -> bool:
    return key_of(column) in _LIKELY_LABEL_KEYS or not _LIKELY_LABEL_WORDS.isdisjoint(words_of(column))


def _is_prediction(column: str) -> bool:
    """Whether an earlier `hidec predict` added the column."""
    return column.startswith("predicted_")


def _refuse_repeated_names(chosen: Sequence[str], table: Table, flag: str) -> None:
    """When a header is read, a second `text` column is renamed to such as `text (column 3)`."""
    for column in chosen:
        if any(other.startswith(f"{column} (column ") for other in table.columns):
            raise HidecError(f"two columns are called {column!r}. Rename one, or give {flag} to take the first.")


def _refuse_label_as_header(column: str, table: Table) -> None:
    """In a file without a header, the first row's label would pass for the column's name."""
    if not is_column_name(column) and (">" in column or column in table.values(column)):
        raise HidecError(f"its first row holds the label {column!r}. Add a header above it, such as text,label.")
