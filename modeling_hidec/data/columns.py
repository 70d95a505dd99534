"""Chooses the columns that hold the texts and the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any, TypeVar

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, key_of, level_groups, level_of, words_of
from constrained_generation.files.messages import naming, quoted
from constrained_generation.files.text import clean
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.rows import Table
from modeling_hidec.inference.input_rows import cell_text, present_columns

_HEADINGS = ["title", "subject", "headline", "productname", "producttitle", "itemname", "titel", "betreff", "titre"]
_TEXTS = ["text", "texts", "token", "tokens", "doctoken"]
_BODIES = [
    *["summary", "abstract", "description", "productdescription", "itemdescription", "body", "content", "message"],
    *["document", "sentence", "review", "question", "query", "beschreibung", "texte", "texto", "descripción"],
]
_LABELS = ["labels", "label", "doclabel"]
_OTHER_LABELS = {
    *["label", "labels", "category", "categories", "path", "paths", "class", "classes", "topic", "topics", "tags"],
    *["target", "taxonomy", "code", "codes", "kategorie", "catégorie", "categoría", "categoria"],
}
_ROW_NUMBERS = {"id", "index", "idx", "row", "no", "nr", "unnamed0", "column1"}

Options = TypeVar("Options", bound=TextOptions)


def is_column_name(cell: str) -> bool:
    key = key_of(cell)
    return key in (*_HEADINGS, *_TEXTS, *_BODIES, *_LABELS, "id") or key in _OTHER_LABELS or level_of(cell) is not None


def like_training(options: Options, table: Table, trained_columns: Sequence[str] | None) -> Options:
    """Unless the user names the text columns, they are those of a model's training that the table has."""
    if options.text_column:
        return options
    return replace(options, text_column=present_columns(trained_columns, table.columns, table.name) or None)


def text_columns(table: Table, options: TextOptions, taken: Sequence[str] = ()) -> list[str]:
    """A title and the text below it, by their names, or else the one column that is by far the wordiest."""
    with naming(table.name):
        if options.text_column:
            return find_columns(options.text_column, table.columns, "--text-column")
        free = [column for column in table.columns if column not in taken]
        if named := _with_keys(free, _HEADINGS) + (_with_keys(free, _TEXTS) or _with_keys(free, _BODIES)):
            _refuse_twins(named, table, "--text-column")
            return named
        if len(table.columns) == 1 and len(table.columns[0].split()) > 3:
            raise HidecError(f"{table.columns[0]!r:.60} is no header. Add one, or give --format lines.")
        free = [column for column in free if not (_may_hold_labels(column) or level_of(column) or _is_added(column))]
        letters = {column: _letters(table.values(column)) for column in free}
        ranked = sorted((column for column in free if letters[column]), key=letters.__getitem__, reverse=True)
        if not ranked or (len(ranked) > 1 and letters[ranked[0]] < 2 * letters[ranked[1]]):
            raise HidecError(f"cannot tell which of {quoted(table.columns, 20)} holds the texts. Give --text-column.")
        return ranked[:1]


def label_columns(table: Table, options: ReadOptions, matcher: Matcher | None) -> list[str]:
    """One column of labels, or several that are the levels of a path."""
    with naming(table.name):
        if options.label_column:
            return find_columns(options.label_column, table.columns, "--label-column")
        texts = find_columns(options.text_column, table.columns, "--text-column") if options.text_column else []
        texts = texts or _with_keys(table.columns, [*_HEADINGS, *_TEXTS, *_BODIES])
        free = [column for column in table.columns if column not in texts and not _is_added(column)]
        found = _with_keys(free, _LABELS)[:1] or next(iter(level_groups(free)), []) or _by_content(table, free, matcher)
        _refuse_twins(found, table, "--label-column")
        if not is_column_name(found[0]) and (">" in found[0] or found[0] in table.values(found[0])):
            raise HidecError(f"its first row holds the label {found[0]!r}. Add a header above it, such as text,label.")
        return found


def _by_content(table: Table, free: list[str], matcher: Matcher | None) -> list[str]:
    free = [column for column in free if key_of(column) not in _ROW_NUMBERS or column in table.class_columns]
    filled = {column: values[:30] for column in free if (values := table.values(column))}

    def mostly(test: Any) -> list[str]:
        return [column for column, values in filled.items() if sum(map(test, values)) * 2 > len(values)]

    def only_short() -> list[str]:
        """Of two columns without known names, the labels repeat and the texts do not."""
        return [column for column in filled if len(set(map(str, table.values(column)))) < len(table.values(column))]

    tests = (
        mostly(matcher.fits) if matcher else [],
        [column for column in filled if _may_hold_labels(column) or column in table.class_columns],
        mostly(lambda value: ">" in str(value) and "<" not in str(value)),
        list(filled) if len(filled) == 1 < len(table.columns) else only_short() if len(filled) == 2 else [],
    )
    candidates = list(filled)
    for passed in tests:  # Each test narrows the choice, unless no candidate passes it.
        if narrowed := [column for column in candidates if column in passed]:
            candidates = narrowed
            if len(narrowed) == 1:
                return narrowed
    if matcher and 1 < len(candidates) < 6 and set(candidates) <= set(tests[0]):
        rows = [row for _, row in table.sample[:30]]
        if len({str([matcher.nodes(row.get(column)) for row in rows]) for column in candidates}) == 1:
            return candidates[:1]  # Such as an id and a path for the same node.
        for levels in permutations(candidates):
            if sum(matcher.fits([[row.get(column) for column in levels]]) for row in rows) * 2 > len(rows):
                return list(levels)
    raise HidecError(
        f"cannot tell which of {quoted(table.columns, 20)} holds the labels. Give --label-column, with commas between "
        "several level columns."
    )


def text_of(place: str, row: Mapping[str, Any], columns: Sequence[str], verbatim: bool = False) -> str:
    """The cells joined by line breaks, and tidied unless `verbatim`. A list of tokens is joined by spaces."""
    if not any(column in row for column in columns):
        found = quoted(list(row)) or "an empty row"
        raise HidecError(f"{place}: there is no {columns[0]!r}, only {found}. Add it, or give --text-column.")
    parts = []
    for column in columns:
        cell = row.get(column)
        text = cell_text(cell)
        if text is None:
            raise HidecError(f"{place}: {column!r} should hold a text, but holds {cell!r:.60}. See --text-column.")
        parts.append(text if verbatim else clean(text).replace("\r\n", "\n").replace("\r", "\n"))
    return "\n".join(filter(None, parts))


def _with_keys(columns: Sequence[str], keys: Sequence[str]) -> list[str]:
    """In the order of `keys`, so that the order of the columns does not matter."""
    return [column for key in keys for column in columns if key_of(column) == key]


def _may_hold_labels(column: str) -> bool:
    words = words_of(column)
    return key_of(column) in _OTHER_LABELS or bool((_OTHER_LABELS - {"code", "codes", "path"}).intersection(words))


def _is_added(column: str) -> bool:
    """By an earlier `hidec predict`."""
    return column.startswith("predicted_")


def _refuse_twins(chosen: Sequence[str], table: Table, flag: str) -> None:
    for column in chosen:
        if any(other.startswith(f"{column} (column ") for other in table.columns):
            raise HidecError(f"two columns are called {column!r}. Rename one, or give {flag} to take the first.")


def _letters(values: Sequence[Any]) -> float:
    texts = [value for value in values if isinstance(value, str)]
    if sum(" > " in text for text in texts) * 2 > len(texts):  # Paths, however long, are labels.
        return 0
    return sum(letter.isalpha() for text in texts for letter in text[:1000]) / max(1, len(texts))
