"""What `predict` says at its end."""

import warnings
from collections import Counter
from collections.abc import Iterable

from modeling_hidec.core.automation import BLANK, DISPUTED, FOREIGN, FOREIGN_SHARE, NO_LABEL, UNSURE, Verdict
from modeling_hidec.core.decisions import KNOWN
from modeling_hidec.core.promise import binomial_tail
from modeling_hidec.progress import Progress
from modeling_hidec.tasks.predict.fallback import FIRST, SECOND

MANY_FOREIGN = 3 * FOREIGN_SHARE
"""A file gets a warning from this share of foreign rows on, unless chance could well give as many."""
CHANCE = 0.001


def count_verdicts(verdicts: Iterable[Verdict]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for verdict in verdicts:
        counts["rows"] += 1
        if verdict.answers:
            counts["answered"] += 1
        if verdict.source == KNOWN:
            counts[KNOWN] += 1
        if verdict.is_foreign:
            counts["foreign"] += 1
        counts.update(filter(None, [verdict.decision, verdict.reason, verdict.answered_by]))
    return counts


def report_counts(counts: Counter[str], progress: Progress) -> None:
    progress.say(_describe(counts))
    if counts[KNOWN]:
        progress.say(f"Already known, as a category's name or a labelled row: {counts[KNOWN]:,}.")
    if counts[FIRST] or counts[SECOND]:
        progress.say(f"The fallback answered {counts[SECOND]:,} of them.")
    rows = counts["rows"]
    foreign = counts["foreign"]
    if foreign >= MANY_FOREIGN * rows and binomial_tail(rows - foreign, rows, 1 - FOREIGN_SHARE) < CHANCE:
        warnings.warn(
            f"{foreign / rows:.0%} of the rows are {FOREIGN}, against {FOREIGN_SHARE:.0%} normally. "
            "More answers than promised may be wrong in this file. Label some of it with `hidec review`.",
            stacklevel=4,
        )


def _describe(counts: Counter[str]) -> str:
    rows = counts["rows"]
    start = "1 row" if rows == 1 else f"{rows:,} rows"
    if not (counts["auto"] or counts["review"]):
        summary = f"{start}: {counts['answered']:,} answered, {rows - counts['answered']:,} without an answer"
        return f"{summary}; {counts['foreign']:,} {FOREIGN}." if counts["foreign"] else f"{summary}."
    summary = f"{start}: {counts['auto']:,} auto ({counts['auto'] / rows:.0%}), {counts['review']:,} for review"
    reasons = [
        f"{reason}: {counts[reason]:,}" for reason in (UNSURE, FOREIGN, NO_LABEL, DISPUTED, BLANK) if counts[reason]
    ]
    return f"{summary} ({'; '.join(reasons)})." if reasons else f"{summary}."
