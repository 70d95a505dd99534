"""Chooses the columns that hold the labels.

The user's options come first, and then a known format. Otherwise the cells give the candidates, and rule out those
that have nothing to do with the texts. Header names break a tie. If two remain, the table is refused with both.
"""

from collections.abc import Callable, Sequence
from functools import cache

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, key_of
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import Kind
from constrained_generation.files.readings import Reading, UnclearFileError
from modeling_hidec.data.columns import named_texts, wordy_columns
from modeling_hidec.data.label_candidates import (
    Candidate,
    Claim,
    by_cells,
    by_taxonomy,
    can_label,
    claim_of,
    is_count,
    number_widths,
)
from modeling_hidec.data.label_cells import LabelColumns, is_indicator
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.rows import is_blank
from modeling_hidec.data.survey import Agreement, Survey


def label_columns(
    survey: Survey, options: ReadOptions, texts: Sequence[str], matcher: Matcher | None
) -> tuple[LabelColumns, list[Reading]]:
    """(The columns, the readings that lost to them). `texts` are the text columns, if they are given."""
    table = survey.table
    if options.label_column:
        columns = find_columns(options.label_column, table.columns + table.nested_keys, "--label-column")
        return LabelColumns(columns, options.label_lists or "path"), []
    if table.layout.label_columns:
        return LabelColumns([_known_column(survey, matcher)], options.label_lists), []

    named = texts or named_texts(survey, survey.columns)
    texts = named or wordy_columns(survey, survey.columns)
    free = [column for column in survey.columns if column not in (named or texts[:1])]
    in_taxonomy = by_taxonomy(survey, free, matcher) if matcher else []
    likely = in_taxonomy or by_cells(survey, free)
    possible = _possible(survey, free)
    candidates = likely or possible
    if not candidates:
        raise HidecError(
            f"none of {quoted(survey.columns, 20)} seems to hold labels. "
            "Add a column of labels, or give --label-column, with commas between several levels."
        )
    if options.label_lists:
        candidates = list({each.columns: each._replace(meaning=None) for each in candidates}.values())

    @cache
    def fit(candidate: Candidate) -> Agreement:
        """How well it goes with the best of the columns that may hold the texts."""
        others = [text for text in texts if text not in candidate.columns and text in survey.columns]
        fits = [survey.goes_with(candidate.columns, text) for text in others]
        return max(fits, key=lambda each: each.share - each.error, default=Agreement())

    chosen, *rivals = _contenders(survey, candidates, fit) if likely else candidates
    if rivals:
        flags = [each for each in possible if each.meaning == "indicators"]
        telling = [each for each in candidates + flags if fit(each).is_shown and each.claim > Claim.AGAINST]
        offered = list(dict.fromkeys([chosen, *rivals, *telling]))
        offered.sort(key=lambda each: each.claim <= Claim.NONE and each not in telling)
        raise UnclearFileError("more than one column could hold the labels.", _readings(survey, offered))
    is_known = bool(in_taxonomy) and not number_widths(survey.profile[chosen.columns[0]])  # A count may be an id too.
    is_small = survey.is_small and chosen.meaning != "indicators"
    if not (chosen.claim > Claim.NONE or is_known or is_small or len(free) == 1 or (likely and fit(chosen).is_shown)):
        rivals = [each for each in possible if each.columns[0] not in chosen.columns]
        has_flags = any(survey.profile[column].kind is Kind.FLAG for column in free)
        if rivals or has_flags or not likely or len(chosen.columns) > 1 or chosen.claim is Claim.AGAINST:
            raise UnclearFileError("no column plainly holds labels.", _readings(survey, [chosen, *rivals]))
    others = _readings(survey, [candidate for candidate in candidates if candidate.columns != chosen.columns])
    return LabelColumns(list(chosen.columns), options.label_lists or chosen.meaning), others


def _contenders(survey: Survey, candidates: list[Candidate], fit: Callable[[Candidate], Agreement]) -> list[Candidate]:
    """The candidates that neither the cells nor the names rule out, the likeliest first."""
    claim = max(candidate.claim for candidate in candidates)
    favoured = [candidate for candidate in candidates if candidate.claim == claim]
    # A table may be partly labelled. But the name of a mostly blank column breaks no tie.
    is_sparse = all(survey.profile[candidate.columns[0]].filled_share < 0.5 for candidate in favoured)
    if len(candidates) == 1 or (claim is Claim.DECLARED and not is_sparse):
        return favoured
    standing = [each for each in candidates if not any(fit(other).outdoes(fit(each)) for other in candidates)]
    standing = [each for each in standing if fit(each).is_shown or not is_count(survey, each)] or standing
    leaders = [candidate for candidate in favoured if candidate in standing]

    def defies(rival: Candidate) -> bool:
        """Whether a name is too little against the rival: it goes far better with the texts, or it is a code."""
        lead = max(map(fit, leaders))
        is_code = survey.profile[rival.columns[-1]].holds_codes and not is_count(survey, rival) and claim < Claim.LEVELS
        is_far_better = fit(rival).share > 2 * (lead.share + lead.error)
        return is_sparse or (is_code and survey.is_small) or (fit(rival).is_shown and (is_code or is_far_better))

    if claim <= Claim.NONE:
        contenders = leaders if any(fit(leader).is_shown for leader in leaders) else standing
    elif leaders:
        contenders = leaders + [each for each in standing if Claim.AGAINST < each.claim < claim and defies(each)]
    else:
        contenders = favoured + standing
    if len(contenders) == 1 and contenders[0].claim is Claim.AGAINST:
        contenders = candidates
    in_order = sorted(contenders, key=lambda each: survey.columns.index(each.columns[0]))
    return sorted(in_order, key=lambda each: (-each.claim, -fit(each).share * fit(each).is_shown))


def _possible(survey: Survey, columns: Sequence[str]) -> list[Candidate]:
    """What could hold labels at all. In a table of some size, a column without any repeat cannot."""
    usable = [column for column in columns if can_label(survey, column) and key_of(column) != "id"]
    repeating = [column for column in usable if survey.is_small or survey.novelty(column) < 1]
    found = [Candidate((column,), claim_of(survey, column)) for column in repeating]
    found = [candidate for candidate in found if len(found) == 1 or not is_count(survey, candidate)]
    flags = [each.name for each in survey.profile if each.name in columns and each.kind is Kind.FLAG]
    if len(flags) > 1 and all(is_indicator(cell) for column in flags for cell in survey.profile[column].counts):
        found.insert(0, Candidate(tuple(flags), Claim.NONE, "indicators"))
    return found


def _known_column(survey: Survey, matcher: Matcher | None) -> str:
    """Of the format's columns, the first that the taxonomy knows, and that is at least half as full as any."""
    layout = survey.table.layout
    cells = {}
    for column in layout.label_columns:
        cells[column] = [cell for _, row in survey.table.sample if not is_blank(cell := layout.label_cell(row, column))]
    if matcher and len(cells) > 1:
        cells = {column: own for column, own in cells.items() if sum(map(matcher.fits, own)) * 2 > len(own)} or cells
    if layout.label_columns_compete and len(cells) > 1:
        candidates = [Candidate((column,), Claim.NONE) for column in cells]
        raise UnclearFileError("it has several sets of labels.", _readings(survey, candidates))
    return next(column for column, own in cells.items() if len(own) * 2 >= max(map(len, cells.values())))


def _readings(survey: Survey, candidates: Sequence[Candidate]) -> list[Reading]:
    readings = []
    for columns, _, meaning in candidates:
        labels = LabelColumns(list(columns), meaning)
        result = f"labels such as {quoted(list(survey.profile[columns[-1]].counts)[:3])}"
        readings.append(Reading(f"The labels are in {labels.describe()}.", result, labels.options(survey.table)))
    return readings
