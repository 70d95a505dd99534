"""Chooses the columns that hold the texts, and joins their cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import TypeVar

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, key_of, spell_columns
from constrained_generation.files.messages import naming, quoted
from constrained_generation.files.profile import MOST, Column, Kind
from constrained_generation.files.readings import Reading, UnclearFileError, choice
from constrained_generation.files.rows import FaultyCell
from constrained_generation.files.text import clean
from modeling_hidec.core.table_cells import cell_text, like_trained
from modeling_hidec.data.column_names import TEXT_KEYS, Role, is_column_name, is_plain_name, role_of
from modeling_hidec.data.options import TextOptions, named_columns
from modeling_hidec.data.rows import Cells, EscapedText, Records, cell_at, has_column
from modeling_hidec.data.survey import FEW_ROWS, Survey, first_token, tokens_of

Options = TypeVar("Options", bound=TextOptions)

NAME_THE_COLUMNS = "Save the table alone, with a header that calls its columns text and label."
_MOST_COMPARED = 6
_LEAST_TITLES = 8
"""Titles may recur, but a column with fewer values is a sorting of the rows."""
_PROSE = 40
"""Cells of this many characters are more than names."""
_NO_WORDS = re.compile(r"(?=.*[@_/.\d-].)[!-~]{1,99}|[\d\W]+( ?[A-Za-z]{1,3})?")
"""An email address, a handle, a file's name, a time or a measure."""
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
        if columns := given_texts(table, options, taken):
            return columns
        survey = Survey(table)
        columns = choose_texts(survey, taken)
        refuse_unsure_header(survey, columns)
        return columns


def given_texts(table: Records, options: TextOptions, taken: Sequence[str] = ()) -> list[str]:
    """Those that the user or a known format names, if any."""
    if options.text_column:
        return find_columns(options.text_column, table.columns + table.nested_keys, "--text-column")
    return [column for column in table.layout.text_columns if column not in taken]


def choose_texts(survey: Survey, taken: Sequence[str] = (), labels: tuple[str, ...] = ()) -> list[str]:
    """The main text, with what belongs to it. `labels` are the columns with the labels, which true texts go with."""
    free = [column for column in survey.columns if column not in (*taken, *labels)]
    if labels and labels[-1] in survey.columns and not survey.is_small:  # Too few values cannot tell the labels apart.
        too_few = {each.name for each in survey.profile if len(each.counts) < len(survey.profile[labels[-1]].counts)}
        free = [column for column in free if column not in too_few or survey.is_varied(column) or _rank(column)]
    possible = possible_texts(survey, free)
    if not possible:
        return _only_column(survey, free)

    def is_beaten(column: str) -> bool:
        """Whether it says nothing about the labels, while another text does."""
        others = [other for other in possible if other != column and survey.is_varied(other)]
        return any(survey.goes_with(labels, other).outdoes(survey.goes_with(labels, column)) for other in others)

    main = next(column for column in possible if _rank(column) or not is_beaten(column))
    verdicts = {column: column == main or _belongs(survey, column, main, labels, is_beaten) for column in possible}
    chosen = [column for column in free if verdicts.get(column)]
    if None in verdicts.values():
        raise _unclear(survey.table, [column for column in free if verdicts.get(column, False) is not False])
    if "description" in key_of(chosen[0]):  # Beside a message, a name is a person's.
        chosen[:0] = [column for column in free if key_of(column) == "name"]
    return sorted(dict.fromkeys(chosen), key=lambda column: role_of(column) is not Role.TITLE)


def possible_texts(survey: Survey, columns: Sequence[str]) -> list[str]:
    """The likeliest first: by its name, then by its variety, then by its size. A copy of an earlier one is left out."""

    def likelihood(column: str) -> tuple[int, bool, bool, int]:
        is_varied = survey.is_varied(column) and survey.profile[column].filled_share > 0.2
        return _rank(column), is_varied and role_of(column) in (None, Role.KIND), is_varied, _volume(survey, column)

    ranked = sorted(filter(partial(_may_be_text, survey), columns), key=likelihood, reverse=True)[:_MOST_COMPARED]
    originals = sorted(ranked, key=lambda column: (-max(_rank(column), 1), columns.index(column)))
    copies = {later for earlier, later in combinations(originals, 2) if _is_copy(survey, later, earlier)}
    return [column for column in ranked if column not in copies]


def _rank(column: str) -> int:
    """How plainly it is named as a text. It is 0 if it is not."""
    if key_of(column) in TEXT_KEYS:
        return 5
    rank = {Role.BODY: 3, Role.TITLE: 1, None: 0}.get(role_of(column), 0)
    return rank and rank + is_plain_name(column)


def _may_be_text(survey: Survey, column: str) -> bool:
    """Paths, addresses and the names of labels are no texts, however long."""
    cells = survey.profile[column]
    has_words = sum(not _NO_WORDS.fullmatch(cell) for cell in cells.counts) * 2 >= len(cells.counts)
    if (key_of(column) in TEXT_KEYS and (has_words or key_of(column) != "token")) or not cells.filled:
        return is_plain_name(column) and bool(_rank(column))
    if cells.kind is not Kind.WORDS or not has_words:
        return False
    if survey.is_compound(column):  # A description may be a list of paragraphs.
        are_lists = all(isinstance(cell, list) and cell_text(cell) for cell in survey.table.values(column))
        return are_lists and role_of(column) is Role.BODY
    if role_of(column) in (Role.LABEL, Role.TAGS):  # A `Topic` that never recurs is a title.
        return role_of(column) is Role.LABEL and not survey.is_small and survey.novelty(column) > MOST
    if survey.is_small or cells.distinct_share == 1:
        return True
    others = [other for other in survey.profile if other.name != column]
    if not any(other.is_text and len(other.counts) > len(cells.counts) for other in others):
        return len(cells.counts) >= FEW_ROWS or cells.mean_length > _PROSE / 2 or bool(_rank(column))
    is_name = any(survey.are_twins(other.name, column) for other in others)
    return len(cells.counts) >= _LEAST_TITLES and not is_name


def _belongs(
    survey: Survey, column: str, main: str, labels: tuple[str, ...], is_beaten: Callable[[str], bool]
) -> bool | None:
    """Whether the column is joined to the main text. None leaves it to the user."""
    cells, role = survey.profile[column], role_of(column)
    is_named = bool(_rank(main))
    titles = [other for other in survey.columns if role_of(other) is Role.TITLE and other not in labels]
    if " (column " in column and is_named and role is role_of(main):
        return None
    if is_plain_name(column) and (role is Role.TITLE or (role is Role.BODY and key_of(main) not in TEXT_KEYS)):
        return True
    if role is Role.TITLE:
        return not any(map(is_plain_name, titles)) and not is_beaten(column)
    if key_of(main) in TEXT_KEYS or cells.filled * 5 < survey.profile[main].filled:
        return False

    # Without labels, a title that recurs stands in for them.
    fit, main_fit = survey.goes_with(labels or (main,), column), survey.goes_with(labels, main)
    if fit.outdoes(main_fit) and main_fit.share + main_fit.error < 0.1 and role is not Role.ANSWER:
        return None  # As a merchant does, beside remarks that say nothing.
    if role is Role.ANSWER and survey.is_varied(column) and not (survey.is_varied(main) or main_fit.outdoes(fit)):
        return None  # The same few questions were put to many people.
    if role in (Role.ANSWER, Role.OTHER):
        is_prose = is_named or survey.profile[main].mean_length > _PROSE / 2 or main_fit.is_shown
        return False if is_prose or cells.mean_length < _PROSE else None
    if not survey.is_varied(column):
        return None if _settles_labels(survey, column, labels) and not titles else False

    title, body = sorted((column, main), key=lambda each: survey.profile[each].mean_length)
    is_echoed = _echoes(survey, title, body)
    if (is_echoed or fit.is_shown) and (role_of(main) is Role.TITLE or _is_title_of(survey, title, body)):
        return True
    is_large = cells.mean_length > _PROSE or _volume(survey, column) * 2 > _volume(survey, main)
    is_rival = is_echoed or fit.is_shown or (is_large and not is_beaten(column))
    is_outranked = _rank(main) > _rank(column) and (is_plain_name(main) or main == body)
    return None if is_rival and not is_outranked else False


def _settles_labels(survey: Survey, column: str, labels: tuple[str, ...]) -> bool:
    """As a job title does that recurs. It may also be a finer label, which must not become a part of the text."""
    if not labels or labels[-1] not in survey.columns:
        return False
    link = survey.follows_from(labels[-1], column)
    is_finer = len(survey.profile[column].counts) > 1.2 * len(survey.profile[labels[-1]].counts)
    return is_finer and link.is_shown and link.share > 0.7


def _volume(survey: Survey, column: str) -> int:
    """The letters of a column, without its repeats."""
    return sum(map(len, frozenset().union(*survey.pieces(column))))


def _is_title_of(survey: Survey, title: str, body: str) -> bool:
    """A title comes before its text, and is far shorter.

    So is a question beside its answer. But questions end like sentences, and both tend to begin with set phrases.
    """
    titles = survey.profile[title]
    is_short = titles.mean_length * 1.5 < survey.profile[body].mean_length
    is_before = survey.columns.index(title) < survey.columns.index(body)
    if role_of(body) is Role.BODY:  # It is no answer.
        return is_short and (is_before or role_of(title) is Role.BODY)
    are_sentences = sum(cell.endswith(_SENTENCE_ENDS) for cell in titles.counts) * 2 > len(titles.counts)
    are_set_phrases = _begin_alike(titles) > 0.03 or _begin_alike(survey.profile[body]) > 0.2
    return is_short and is_before and not (are_sentences or are_set_phrases or role_of(title) is Role.BODY)


def _begin_alike(cells: Column) -> float:
    """The chance that two different cells begin with the same word."""
    openings = Counter(map(first_token, cells.counts))
    return sum(count * (count - 1) for count in openings.values()) / max(openings.total() ** 2, 1)


def _token_pairs(survey: Survey, one: str, other: str, part: float = 1) -> list[tuple[set[str], set[str]]]:
    """The tokens of both cells in some rows that have both. Of the other cell, only those of its first `part`."""
    rows = [pair for pair in zip(survey.profile[one].cells, survey.profile[other].cells, strict=True) if all(pair)]
    return [(tokens_of(own), tokens_of(cell[: round(len(cell) * part)])) for own, cell in rows[:: 1 + len(rows) // 300]]


def _echoes(survey: Survey, title: str, body: str) -> bool:
    """Whether a text begins with more words of its own row's title than of another's. A signature is at the end."""
    rows = _token_pairs(survey, title, body, 2 / 3)
    others = rows[len(rows) // 2 :] + rows
    leads = [
        (len(head & own) - len(head & other)) / max(len(head), 1)
        for (head, own), (_, other) in zip(rows, others, strict=False)
    ]
    return sum(leads) > 0.1 * len(rows)


def _is_copy(survey: Survey, one: str, other: str) -> bool:
    """Whether they have much the same words, as a text has with its markup, or in lower case."""
    rows = [sorted(pair, key=len) for pair in _token_pairs(survey, one, other)]
    copies = sum(len(less & more) > max(0.8 * len(less), 0.6 * len(more)) for less, more in rows)
    return copies > 0.7 * len(rows) and not survey.is_small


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


def refuse_unsure_header(survey: Survey, texts: Sequence[str], is_like_label: bool = False) -> None:
    """A first row that may be a text is never dropped as a header. `is_like_label` says so of its cell of labels."""
    table, grid = survey.table, survey.table.grid
    if grid is None or not grid.header_row or any(map(is_column_name, table.columns)):
        return
    if grid.is_sure and any(each.kind not in (Kind.WORDS, Kind.BLANK) for each in survey.profile):
        return  # Words stand above numbers, dates or codes.
    for column in () if is_like_label else texts:
        lengths = [len(str(cell)) for cell in table.values(column)]
        is_brief = len(column.split()) < 4
        is_far_shorter = sum(length > 1.5 * len(column) for length in lengths) >= 0.8 * len(lengths)
        if grid.is_sure and (is_brief or is_far_shorter or role_of(column) or column.endswith("?")):
            return
        if is_brief and (role_of(column) or (is_far_shorter and min(lengths[:1], default=99) > 1.5 * len(column))):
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
