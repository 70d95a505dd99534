"""Chooses the columns that hold the labels.

The user's options come first, and then a known format. Otherwise each candidate gets points for its name, and for going
with the texts. One that leads clearly is taken. If none does, the table is refused with those that come close.
"""

from collections.abc import Mapping, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import MOST, Kind
from constrained_generation.files.readings import Reading, UnclearFileError
from modeling_hidec.data.column_names import Role, role_of
from modeling_hidec.data.columns import possible_texts
from modeling_hidec.data.label_candidates import Candidate, Claim, by_cells, by_taxonomy, is_count
from modeling_hidec.data.label_cells import LabelColumns
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.rows import is_blank
from modeling_hidec.data.survey import Agreement, Survey, first_token

_CLEAR_LEAD = 2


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

    probes = list(texts)
    if not texts:
        possible = possible_texts(survey, survey.columns)
        varied = [column for column in possible if survey.is_varied(column)]
        texts = [column for column in varied if role_of(column) in (Role.TITLE, Role.BODY)] or (varied or possible)[:1]
        probes = [*texts, *varied[:4]]
    free = [column for column in survey.columns if column not in texts]
    candidates = (by_taxonomy(survey, free, matcher) if matcher else []) or by_cells(survey, free)
    if not candidates:
        raise HidecError(
            f"none of {quoted(survey.columns, 20)} seems to hold labels. "
            "Add a column of labels, or give --label-column, with commas between several levels."
        )
    if options.label_lists:
        candidates = list({each.columns: each._replace(meaning=None) for each in candidates}.values())

    chosen = candidates[0]
    is_only_column = chosen.claim is Claim.NONE and set(free) <= {chosen.columns[0], *probes}
    if len(candidates) > 1 or not (chosen.claim > Claim.NONE or is_only_column):
        chosen = _winner(survey, {candidate: _fit(survey, candidate, probes) for candidate in candidates})
    if matcher is None and chosen.claim < Claim.NAMED:
        _refuse_keywords(survey, chosen, probes)
    others = _readings(survey, [candidate for candidate in candidates if candidate.columns != chosen.columns])
    return LabelColumns(list(chosen.columns), options.label_lists or chosen.meaning), others


def _fit(survey: Survey, candidate: Candidate, texts: Sequence[str]) -> Agreement:
    """How well it goes with the best of the columns that may hold the texts."""
    fits = [survey.goes_with(candidate.columns, text) for text in texts if text not in candidate.columns]
    return max(fits, key=lambda each: each.share - each.error, default=Agreement())


def _refuse_keywords(survey: Survey, chosen: Candidate, texts: Sequence[str]) -> None:
    """Words from the texts go with them anyway. They may be what was searched for, with the verdict in a flag."""
    words = survey.profile[chosen.columns[-1]]
    rows = zip(words.cells, *(survey.profile[text].cells for text in texts if text in survey.columns), strict=True)
    if sum(first_token(word) in " ".join(cells).casefold() for word, *cells in rows if word) > words.filled / 2:
        flags = [each.name for each in survey.profile if each.kind is Kind.FLAG and each.name not in chosen.columns]
        rivals = [Candidate((flag,), Claim.NONE) for flag in flags]
        if rivals := [rival for rival in rivals if _fit(survey, rival, texts).is_shown]:
            raise UnclearFileError("more than one column could hold the labels.", _readings(survey, [*rivals, chosen]))


def _winner(survey: Survey, fits: Mapping[Candidate, Agreement]) -> Candidate:
    def points(candidate: Candidate) -> int:
        """No name but `label` makes up for cells that have nothing to do with the texts."""
        if candidate.claim < Claim.DECLARED and any(fit.outdoes(fits[candidate]) for fit in fits.values()):
            return min(candidate.claim, Claim.NAMED - 1) - 2
        return candidate.claim + fits[candidate].is_shown - is_count(survey, candidate) * (2 - fits[candidate].is_shown)

    in_order = sorted(fits, key=lambda candidate: survey.columns.index(candidate.columns[0]))
    best, *others = sorted(in_order, key=lambda each: (-points(each), -fits[each].share * fits[each].is_shown))
    lead = survey.profile[best.columns[-1]]

    def is_rival(other: Candidate) -> bool:
        """A name is too little against a code, or against finer labels that go far better with the texts."""
        cells, fit = survey.profile[other.columns[-1]], fits[other]
        if points(best) - points(other) < _CLEAR_LEAD:
            return True
        if other.claim < Claim.NONE or points(other) < 0:
            return False
        if survey.profile[best.columns[0]].filled_share < 0.5:  # The table may be partly labelled, or these are extras.
            return cells.filled > lead.filled
        if best.claim < Claim.NAMED or role_of(lead.name) is Role.CODE:  # It may be the code of anything.
            return fit.is_shown
        is_code = cells.holds_codes and not lead.holds_codes and not is_count(survey, other)
        is_finer = len(cells.counts) > len(lead.counts) and fit.share > 2 * (fits[best].share + fits[best].error)
        return best.claim is Claim.NAMED and (fit.is_shown or survey.is_small) and (is_code or is_finer)

    if rivals := list(filter(is_rival, others)):
        telling = [other for other in others if fits[other].is_shown and other.claim > Claim.AGAINST]
        offered = list(dict.fromkeys([best, *rivals, *telling]))
        raise UnclearFileError("more than one column could hold the labels.", _readings(survey, offered))
    are_others_distinct = all(column is lead or column.distinct_share > MOST for column in survey.profile)
    is_shown = fits[best].is_shown and (best.claim > Claim.AGAINST or are_others_distinct)
    has_flags = any(column.kind is Kind.FLAG for column in survey.profile)  # One of them may be what is meant.
    is_unopposed = survey.is_small or not (others or has_flags)
    is_alone = is_unopposed and (points(best) == 0 or role_of(lead.name) is Role.TITLE)
    if points(best) <= 0 and not (is_shown or is_alone):
        offered = [each for each in others if fits[each].share > fits[each].error or not is_count(survey, each)]
        raise UnclearFileError("no column plainly holds labels.", _readings(survey, [best, *offered]))
    return best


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
