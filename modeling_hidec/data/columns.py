"""Chooses the columns that hold the texts, and joins their cells."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, key_of, spell_columns
from constrained_generation.files.messages import naming, quoted
from constrained_generation.files.profile import Column, Kind
from constrained_generation.files.readings import Reading, UnclearFileError, choice
from constrained_generation.files.rows import FaultyCell
from constrained_generation.files.text import clean
from modeling_hidec.core.table_cells import cell_text, like_trained
from modeling_hidec.data.column_names import TEXT_KEYS, Role, is_plain_name, role_of
from modeling_hidec.data.options import TextOptions, named_columns
from modeling_hidec.data.rows import Cells, EscapedText, Records, cell_at, has_column
from modeling_hidec.data.survey import FEW_ROWS, Survey, tokens_of

Options = TypeVar("Options", bound=TextOptions)

NAME_THE_COLUMNS = "Save the table alone, with a header that calls its columns text and label."
_MOST_COMPARED = 4
_TITLE_WORDS = 5
_PROSE = 40
"""Cells of this many characters are more than names."""
_IDENTIFIER = re.compile(r"[!-~]*[@_/.\d-][!-~]*\w")
"""An email address, a handle or a file's name."""
_SENTENCE_ENDS = tuple(".?!。？！؟")


def like_training(
    options: Options, table: Records, trained_columns: Sequence[str] | None, taken: Sequence[str] = ()
) -> Options:
    """Unless the user names the text columns, take those of a model's training. `taken` have another use."""
    if options.text_column or not trained_columns:
        return options
    keys = [key_of(column) for column in trained_columns]
    is_lone_stranger = len(table.columns) == 1 and not table.nested_keys  # Its name may be no header at all.
    lacks_header = table.grid is not None and not any(table.grid.written)
    if (table.layout.text_columns or is_lone_stranger or lacks_header) and not table.with_keys(*keys):
        return options
    others = [*taken, *named_columns(options), *table.layout.bookkeeping, *table.layout.label_columns]

    def may_hold_texts(column: str) -> bool:
        is_about_labels = role_of(column) in (Role.LABEL, Role.TAGS) or column.startswith("predicted_")
        has_paths = any(" > " in str(cell) for cell in table.values(column)[:1])
        return not (column in others or is_about_labels or has_paths or table.layout.text_columns)

    columns = {column: table.values(column) for column in table.columns + table.nested_keys}
    remedy = "Give --text-column with the column to read."
    return replace(options, text_column=like_trained(trained_columns, columns, table.name, remedy, may_hold_texts))


def text_columns(table: Records, options: TextOptions, taken: Sequence[str] = ()) -> list[str]:
    """The columns with the texts of a table without labels. `taken` have another use."""
    with naming(table.name):
        columns = given_texts(table, options, taken) or choose_texts(Survey(table), taken)
        if not options.text_column:
            refuse_unsure_header(table, columns)
        return columns


def given_texts(table: Records, options: TextOptions, taken: Sequence[str] = ()) -> list[str]:
    """Those that the user or a known format names, if any."""
    if options.text_column:
        return find_columns(options.text_column, table.columns + table.nested_keys, "--text-column")
    return [column for column in table.layout.text_columns if column not in taken]


def choose_texts(survey: Survey, taken: Sequence[str] = (), labels: Sequence[str] = ()) -> list[str]:
    """A text, with its title if it has one. `labels` are the columns with the labels, which true texts go with."""
    free = [column for column in survey.columns if column not in (*taken, *labels)]
    chosen = _likeliest_texts(survey, free, labels)
    if not labels or any(key_of(column) in TEXT_KEYS for column in chosen):
        return chosen or _only_column(survey, free)
    # A payee or a job title recurs like a label, and yet may be all that tells the labels apart.
    label_count = len(survey.profile[labels[-1]].counts) if labels[-1] in survey.columns else 0
    others = [each for each in free if each not in chosen and role_of(each) in (None, Role.OTHER, Role.TITLE)]
    others = [each for each in others if len(survey.profile[each].counts) > label_count and _may_be_text(survey, each)]
    fit = partial(survey.goes_with, labels)
    telling = [each for each in others if fit(each).is_shown and all(fit(each).outdoes(fit(own)) for own in chosen)]
    if telling and len(rivals := telling + chosen) > 1:
        raise _unclear(survey.table, rivals)
    return chosen or telling or _only_column(survey, free)


def _likeliest_texts(survey: Survey, free: Sequence[str], labels: Sequence[str]) -> list[str]:
    named = named_texts(survey, free)
    wordy = [column for column in wordy_columns(survey, free, bool(labels)) if column not in named]
    wordy = [column for column in wordy if role_of(column) is not Role.ANSWER] or ([] if named else wordy)
    if not (named or wordy):
        return []
    if len(named) > 1:
        return named
    fits = {column: survey.goes_with(labels, column) for column in wordy if labels and wordy[1:]}
    telling = [column for column, fit in fits.items() if fit.is_shown and not named]
    beaten = [column for column, fit in fits.items() if any(other.outdoes(fit) for other in fits.values())]
    [main] = named or [column for column in wordy if column not in beaten][:1]
    pairs = [] if named and role_of(main) is Role.TITLE else [[column, main] for column in wordy]
    pairs += [] if named and role_of(main) is Role.BODY else [[main, column] for column in wordy]
    chosen = next((pair for pair in pairs if _is_title_of(survey, pair[0], pair[1], pair[0] in telling)), [main])

    def is_rival(column: str) -> bool:
        is_long = survey.profile[column].mean_length > _PROSE or _volume(survey, column) * 2 > _volume(survey, main)
        return (column not in beaten and (is_long or column in telling)) or _echoes(survey, column, main)

    if rivals := [column for column in wordy if not named and column not in chosen and is_rival(column)]:
        raise _unclear(survey.table, [column for column in free if column in chosen + rivals])
    return chosen


def named_texts(survey: Survey, columns: Sequence[str]) -> list[str]:
    """The titles and bodies that are named so, and whose cells bear it out. Plain names come before longer ones."""
    declared = [column for column in columns if key_of(column) in TEXT_KEYS]
    found = []
    for role in (Role.TITLE, Role.BODY):
        named = [column for column in columns if role_of(column) is role]
        if twice := [column for column in named if any(other.startswith(f"{column} (column ") for other in named)]:
            both = [column for column in named if column.startswith(twice[0])]
            raise _unclear(survey.table, both)
        if role is Role.BODY and declared:
            named = declared
        else:
            named = [column for column in named if _may_be_text(survey, column, must_vary=role is Role.TITLE)]
        plain = list(filter(is_plain_name, named))
        found += plain or (named if len(named) == 1 else [])
    if found and "description" in key_of(found[0]):  # Beside a message, a name is a person's.
        return [column for column in columns if key_of(column) == "name"] + found
    return found


def wordy_columns(survey: Survey, columns: Sequence[str], has_labels: bool = False) -> list[str]:
    """Those that hold texts by their cells, the wordiest first. Only that one may be full of repeats.

    So may titles and questions, once the table `has_labels` in other columns.
    """
    possible = [column for column in columns if survey.profile[column].filled and _may_be_text(survey, column)]
    possible = [column for column in possible if role_of(column) not in (Role.LABEL, Role.TAGS, Role.OTHER)]
    possible.sort(key=lambda column: -_volume(survey, column))
    wordiest = [column for column in possible[:1] if survey.is_small or _is_more_than_names(survey.profile[column])]
    are_answers = any(role_of(column) is Role.ANSWER for column in wordiest)
    titles = [column for column in possible if has_labels and (are_answers or role_of(column) is Role.TITLE)]
    wordiest += [column for column in titles if len(survey.profile[column].counts) >= FEW_ROWS]
    return [column for column in possible if column in wordiest or survey.novelty(column) > 0.5][:_MOST_COMPARED]


def _is_more_than_names(cells: Column) -> bool:
    return len(cells.counts) >= FEW_ROWS or cells.mean_length > _PROSE / 2


def _may_be_text(survey: Survey, column: str, must_vary: bool = False) -> bool:
    """Paths, addresses and the names of codes are no texts, however long."""
    cells = survey.profile[column]
    if not cells.filled:
        return is_plain_name(column)
    if cells.kind is not Kind.WORDS or survey.is_compound(column):
        return False
    if sum(len(cell) < 100 and bool(_IDENTIFIER.fullmatch(cell)) for cell in cells.counts) * 2 > len(cells.counts):
        return False
    if survey.is_small or cells.distinct_share == 1:
        return True
    more_varied = [other for other in survey.profile if other.is_text and len(other.counts) > len(cells.counts)]
    if not more_varied:
        return True
    if must_vary and cells.distinct_share < 0.3:
        return False
    return not any(other.holds_codes and survey.are_twins(other.name, column) for other in survey.profile)


def _volume(survey: Survey, column: str) -> int:
    """The letters of a column, without its repeats."""
    return sum(map(len, frozenset().union(*survey.pieces(column))))


def _is_title_of(survey: Survey, title: str, body: str, is_telling: bool) -> bool:
    """A title is far shorter than its text, and has words of the text's beginning.

    So has a question beside its answer. But that ends like a sentence, or is full of words such as `my` and `the`.
    """
    titles = survey.profile[title].counts
    words = Counter(word for cell in titles for word in cell.casefold().split())
    common = sum(count for count in words.values() if count > max(2, len(titles) / 10))
    is_chatty = words.total() > _TITLE_WORDS * len(titles) and common * 5 > words.total()
    are_sentences = is_chatty or sum(cell.endswith(_SENTENCE_ENDS) for cell in titles) * 2 > len(titles)
    is_short = survey.profile[title].mean_length * 1.5 < survey.profile[body].mean_length
    return is_short and (bool(role_of(title)) or not are_sentences) and (is_telling or _echoes(survey, title, body))


def _echoes(survey: Survey, title: str, body: str) -> bool:
    """Whether a text begins with more words of its own row's title than of another's. A signature is at the end."""
    rows = [pair for pair in zip(survey.profile[title].cells, survey.profile[body].cells, strict=True) if all(pair)]
    heads = [tokens_of(cell) for cell, _ in rows]
    beginnings = [tokens_of(cell[: len(cell) * 2 // 3]) for _, cell in rows]
    triples = zip(heads, beginnings, beginnings[len(rows) // 2 :] + beginnings, strict=False)
    lead = sum((len(head & own) - len(head & other)) / max(len(head), 1) for head, own, other in triples)
    return lead > 0.1 * len(rows)


def _only_column(survey: Survey, columns: Sequence[str]) -> list[str]:
    """Where no column is wordy, the texts may be single words or codes."""
    if len(survey.columns) > 1:
        kinds = (Kind.WORDS, Kind.CODE, Kind.BLANK) if len(columns) == 1 else ()
        columns = [each for each in columns if survey.profile[each].is_text or survey.profile[each].kind in kinds]
    if len(columns) != 1:
        raise HidecError(f"none of {quoted(survey.columns, 20)} seems to hold texts. Give --text-column.")
    return list(columns)


def _unclear(table: Records, rivals: list[str]) -> UnclearFileError:
    readings = []
    for columns in [*([column] for column in rivals), rivals]:
        texts = (text_of(place, row, columns) for place, row in table.sample)
        result = f"texts such as {next(filter(None, texts), '')!r:.80}"
        options = {"text_column": spell_columns(columns, table.columns)}
        readings.append(Reading(f"The texts are in {quoted(columns)}.", result, options))
    return UnclearFileError("more than one column could hold the texts.", readings)


def refuse_unsure_header(table: Records, texts: Sequence[str]) -> None:
    """Where nothing else settles it, the first row is a header if it is far shorter than nearly all the texts."""
    grid = table.grid
    if grid is None or grid.is_sure or not grid.header_row or any(map(role_of, table.columns)):
        return
    for column in texts:
        is_longer = [len(str(cell)) > 1.5 * len(column) for cell in table.values(column)]
        if len(column.split()) < 4 and all(is_longer[:1]) and sum(is_longer) >= 0.8 * len(is_longer):
            return
    choices = [choice("It is the header.", header_row=grid.header_row), choice("There is no header.", header_row=0)]
    raise UnclearFileError(f"{quoted(table.columns)} may be the header, or a row.", choices)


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
