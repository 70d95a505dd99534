"""Chooses the columns that hold the labels.

The user's options come first, and then a known format. Otherwise the cells give the candidates, and rule out those
that have nothing to do with the texts. Header names break a tie. If two remain, the table is refused with both.
"""

from collections.abc import Sequence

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
    is_number,
    number_widths,
)
from modeling_hidec.data.label_cells import LabelColumns, is_indicator
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.rows import is_blank
from modeling_hidec.data.survey import Agreement, Survey
from modeling_hidec.data.unclear import unclear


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
    free = [column for column in survey.columns if column not in named]
    wordy = [] if named else wordy_columns(survey, free)
    free = [column for column in free if column not in wordy[:1]]
    in_taxonomy = by_taxonomy(survey, free, matcher) if matcher else []
    candidates = in_taxonomy or by_cells(survey, free) or _last_resort(survey, free)
    if options.label_lists:
        candidates = list({tuple(each.columns): each._replace(meaning=None) for each in candidates}.values())

    contenders = _contenders(survey, candidates, [*named, *wordy])
    chosen = contenders[0]
    if len(contenders) > 1:
        problem = "more than one column could hold the labels."
        raise _unclear(problem, survey, contenders)
    is_vouched_for = chosen.claim > Claim.NONE or (in_taxonomy and not is_number(survey, chosen.columns[0]))
    if not (is_vouched_for or survey.is_small or _fit(survey, chosen, [*named, *wordy]).is_shown):
        rivals = _unlikely(survey, [column for column in free if column not in chosen.columns])
        has_flags = any(survey.profile[column].kind is Kind.FLAG for column in free)
        if rivals or has_flags or len(chosen.columns) > 1 or (chosen.claim is Claim.AGAINST and len(free) > 1):
            raise _unclear("no column plainly holds labels for these texts.", survey, [chosen, *rivals])
    others = [_reading(survey, candidate) for candidate in candidates if candidate.columns != chosen.columns]
    return LabelColumns(chosen.columns, options.label_lists or chosen.meaning), others


def _contenders(survey: Survey, candidates: list[Candidate], texts: Sequence[str]) -> list[Candidate]:
    """The candidates that neither the cells nor the names rule out, the likeliest first."""
    best_claim = max(candidate.claim for candidate in candidates)
    favoured = [candidate for candidate in candidates if candidate.claim == best_claim]
    # A table may be partly labelled. But the name of a mostly blank column breaks no tie.
    is_sparse = all(survey.profile[candidate.columns[0]].filled_share < 0.5 for candidate in favoured)
    if len(candidates) == 1 or (best_claim is Claim.DECLARED and not is_sparse):
        return favoured

    fits = {tuple(candidate.columns): _fit(survey, candidate, texts) for candidate in candidates}

    def fit_of(candidate: Candidate) -> Agreement:
        return fits[tuple(candidate.columns)]

    standing = [each for each in candidates if not any(fit.outdoes(fit_of(each)) for fit in fits.values())]
    # Bare numbers are counts or sizes, unless the texts or their name say otherwise.
    standing = [each for each in standing if fit_of(each).is_shown or not _is_count(survey, each)] or standing

    leaders = [candidate for candidate in favoured if candidate in standing]
    if not leaders:
        contenders = favoured + standing if best_claim > Claim.NONE else standing
    elif best_claim > Claim.NONE:
        lead = max(map(fit_of, leaders))
        rivals = [each for each in standing if Claim.AGAINST < each.claim < best_claim]
        defiant = [each for each in rivals if is_sparse or _defies(survey, each, fit_of(each), best_claim, lead)]
        contenders = leaders + defiant
    else:
        contenders = leaders if any(fit_of(leader).is_shown for leader in leaders) else standing
    if len(contenders) == 1 and contenders[0].claim is Claim.AGAINST:
        contenders = list(candidates)
    contenders.sort(key=lambda each: survey.columns.index(each.columns[0]))
    return sorted(contenders, key=lambda each: (-each.claim, -fit_of(each).share * fit_of(each).is_shown))


def _defies(survey: Survey, rival: Candidate, fit: Agreement, claim: Claim, lead: Agreement) -> bool:
    """Whether a name is too little against the rival: it goes far better with the texts, or it is a code."""
    if fit.is_shown and fit.share > 2 * (lead.share + lead.error):
        return True
    is_code = survey.profile[rival.columns[-1]].holds_codes and not _is_count(survey, rival)
    return is_code and claim < Claim.LEVELS and (fit.is_shown or survey.is_small)


def _is_count(survey: Survey, candidate: Candidate) -> bool:
    """Codes have three digits or more, and all the same number of them."""
    [column, *others] = candidate.columns
    widths = number_widths(survey, column)
    is_like_codes = len(widths) == 1 and min(widths) >= 3
    return candidate.claim <= Claim.NONE and not others and is_number(survey, column) and not is_like_codes


def _fit(survey: Survey, candidate: Candidate, texts: Sequence[str]) -> Agreement:
    """How well it goes with the best of the columns that may hold the texts."""
    others = [text for text in texts if text not in candidate.columns and text in survey.columns]
    if survey.is_small or not others:
        return Agreement()
    return max((survey.goes_with(candidate.columns, text) for text in others), key=lambda fit: fit.share - fit.error)


def _unlikely(survey: Survey, columns: Sequence[str]) -> list[Candidate]:
    """Each column that could hold labels at all. In a table of some size, one without any repeat cannot."""
    usable = [column for column in columns if can_label(survey, column) and key_of(column) != "id"]
    repeating = [column for column in usable if survey.is_small or survey.novelty(column) < 1]
    candidates = [Candidate([column], claim_of(survey, column)) for column in repeating]
    return [candidate for candidate in candidates if len(repeating) == 1 or not _is_count(survey, candidate)]


def _last_resort(survey: Survey, columns: Sequence[str]) -> list[Candidate]:
    """No column has the repeats of labels. The only one left may still hold them."""
    candidates = _unlikely(survey, columns)
    flags = [column for column in columns if survey.profile[column].kind is Kind.FLAG]
    if len(flags) > 1 and all(is_indicator(cell) for column in flags for cell in survey.profile[column].counts):
        candidates.insert(0, Candidate(flags, Claim.NONE, "indicators"))
    elif len(candidates) == 1 and (survey.is_small or len(columns) == 1 or candidates[0].claim > Claim.NONE):
        return candidates
    if candidates:
        raise _unclear("no column plainly holds labels.", survey, candidates)
    raise HidecError(
        f"none of {quoted(survey.columns, 20)} seems to hold labels. "
        "Add a column of labels, or give --label-column, with commas between several levels."
    )


def _known_column(survey: Survey, matcher: Matcher | None) -> str:
    """Of the format's columns, the first that the taxonomy knows, and that is at least half as full as any."""
    layout = survey.table.layout
    cells = {}
    for column in layout.label_columns:
        decoded = [layout.label_cell(row, column) for _, row in survey.table.sample]
        cells[column] = [cell for cell in decoded if not is_blank(cell)]
    columns = list(cells)
    if matcher and len(columns) > 1:
        columns = [column for column, own in cells.items() if sum(map(matcher.fits, own)) * 2 > len(own)] or columns
    if layout.label_columns_compete and len(columns) > 1:
        raise _unclear("it has several sets of labels.", survey, [Candidate([each], Claim.NONE) for each in columns])
    fullest = max(len(cells[column]) for column in columns)
    return next(column for column in columns if len(cells[column]) * 2 >= fullest)


def _unclear(problem: str, survey: Survey, candidates: Sequence[Candidate]) -> UnclearFileError:
    return unclear(problem, [_reading(survey, candidate) for candidate in candidates])


def _reading(survey: Survey, candidate: Candidate) -> Reading:
    labels = LabelColumns(candidate.columns, candidate.meaning)
    examples = quoted(list(survey.profile[candidate.columns[-1]].counts)[:3])
    options = labels.options(survey.table)
    return Reading(f"The labels are in {labels.describe()}.", f"labels such as {examples}", options)
