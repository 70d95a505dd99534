"""Chooses the columns that hold the texts, and joins their cells."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import FaultyCell
from constrained_generation.files.headers import find_columns, key_of, level_of, words_of
from constrained_generation.files.markup import is_uri
from constrained_generation.files.messages import naming, quoted, warn
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import SEPARATOR
from modeling_hidec.core.input_rows import cell_text, like_trained
from modeling_hidec.data import column_names as names
from modeling_hidec.data.options import TextOptions, named_columns
from modeling_hidec.data.rows import Cells, EscapedText, Table, cell_at, has_column, with_keys

Options = TypeVar("Options", bound=TextOptions)


def like_training(
    options: Options, table: Table, trained_columns: Sequence[str] | None, taken: Sequence[str] = ()
) -> Options:
    """Unless the user names the text columns, take those of a model's training. `taken` have another use."""
    if options.text_column or not trained_columns:
        return options
    keys = [key_of(column) for column in trained_columns]
    is_lone_stranger = len(table.columns) == 1 and not table.nested_keys  # Its name may be no header at all.
    if (table.layout.text_columns or is_lone_stranger) and not table.with_keys(*keys):
        return options
    others = [*taken, *named_columns(options), *table.layout.bookkeeping, *table.layout.label_columns]

    def may_hold_texts(column: str) -> bool:
        is_free = column not in others and not _is_about_labels(column) and not table.layout.text_columns
        return is_free and count_letters(table, column) > 0

    columns = {column: table.values(column) for column in table.columns + table.nested_keys}
    remedy = "Give --text-column with the column to read."
    return replace(options, text_column=like_trained(trained_columns, columns, table.name, remedy, may_hold_texts))


def text_columns(table: Table, options: TextOptions, taken: Sequence[str] = ()) -> list[str]:
    """Those of a known format, or a title and the text below it, or else the column that is by far the wordiest.

    `taken` are the columns that hold the labels.
    """
    with naming(table.name):
        if options.text_column:
            return find_columns(options.text_column, table.columns + table.nested_keys, "--text-column")
        if known := [column for column in table.layout.text_columns if column not in taken]:
            return known
        free = [column for column in table.columns if column not in (*taken, *table.layout.bookkeeping)]
        if named := _named_columns(free):
            names.refuse_repeated_names(named, table.columns, "--text-column")
            return named
        nested = [key for key in table.nested_keys if key.partition(".")[2] == "text"]
        if len(nested) == 1 and all(isinstance(cell, str) for cell in table.values(nested[0])):
            return nested
        if len(table.columns) == 1 and (table.is_delimited or table.from_spreadsheet) and not options.header:
            _doubt_single_header(table)
        return [_wordiest_column(table, free)]


def _named_columns(columns: Sequence[str]) -> list[str]:
    """A `name` is a title only beside a description. Beside a message it is a person's."""
    titles = with_keys(columns, names.TITLE_KEYS)
    bodies = with_keys(columns, names.TEXT_KEYS) or with_keys(columns, names.BODY_KEYS)
    if titles and not bodies:
        bodies = [column for column in columns if _is_named_like_body(column)]
    if not titles and with_keys(bodies, names.DESCRIPTION_KEYS):
        titles = with_keys(columns, ["name"])
    return titles + bodies


def _is_named_like_body(column: str) -> bool:
    ends_like_body = not names.BODY_WORDS.isdisjoint(words_of(column)[-1:])
    return ends_like_body and not _is_about_labels(column)


def _is_about_labels(column: str) -> bool:
    is_named_so = names.is_named_like_labels(column) or names.is_named_like_tags(column)
    return is_named_so or level_of(column) is not None or names.is_prediction(column)


def _doubt_single_header(table: Table) -> None:
    """Above a single column, an unknown name may as well be a title or the first text."""
    [header] = table.columns
    remedy = "If it is a title, give --text-column with the header below it. If it is a text, give --header text."
    if len(header.split()) > 3:
        raise HidecError(f"{header!r:.60} is no header. {remedy}")
    warn(f"{table.name}: {header!r} is read as the header. {remedy}")


def _wordiest_column(table: Table, columns: Sequence[str]) -> str:
    """The column with at least twice the letters of any other, apart from those named like labels.

    The most letters are enough for a column with a name such as `Customer narrative`.
    """
    letters = {column: count_letters(table, column) for column in columns if not _is_about_labels(column)}
    if any(letters.values()):
        wordiest, *others = sorted(letters, key=letters.__getitem__, reverse=True)
        if _is_named_like_body(wordiest) or all(letters[wordiest] >= 2 * letters[other] for other in others):
            return wordiest
    listed = quoted(table.columns + table.nested_keys, 20)
    raise HidecError(f"cannot tell which of {listed} holds the texts. Give --text-column.")


def count_letters(table: Table, column: str) -> int:
    """The letters in the sample's cells. Paths and URIs count as none, since they are no texts however long."""
    texts = [cell for cell in table.values(column) if isinstance(cell, str)]
    if sum(SEPARATOR in text or is_uri(text) for text in texts) * 2 > len(texts):
        return 0
    return sum(sum(map(str.isalpha, text[:1000])) for text in texts)


def text_of(place: str, row: Cells, columns: Sequence[str], verbatim: bool = False) -> str:
    """The cells joined by line breaks, and tidied unless `verbatim`. Tokens are joined by spaces."""
    if not any(has_column(row, column) for column in columns):
        found = quoted(list(row)) or "an empty row"
        raise HidecError(f"{place}: there is no {columns[0]!r}, only {found}. Add it, or give --text-column.")
    parts = []
    for column in columns:
        cell = cell_at(row, column)
        if isinstance(cell, FaultyCell):
            raise HidecError(f"{place}: {cell.fault}")
        text = cell.meaning if isinstance(cell, EscapedText) else cell_text(cell)
        if text is None:
            raise HidecError(f"{place}: {column!r} should hold a text, but holds {cell!r:.60}. See --text-column.")
        if not verbatim:
            text = clean(text).replace("\r\n", "\n").replace("\r", "\n")
        if text:
            parts.append(text)
    return "\n".join(parts)
