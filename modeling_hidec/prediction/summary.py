"""What `predict` says at its end."""

from collections import Counter
from collections.abc import Iterable

from modeling_hidec.inference.automation import BLANK, FOREIGN, NO_LABEL, UNSURE, Verdict
from modeling_hidec.inference.calibration import Calibration
from modeling_hidec.progress import Progress


def count_verdicts(verdicts: Iterable[Verdict]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for verdict in verdicts:
        counts["rows"] += 1
        if verdict.answers:
            counts["answered"] += 1
        counts.update(filter(None, [verdict.decision, verdict.reason]))
    return counts


def report_counts(counts: Counter[str], calibration: Calibration, progress: Progress) -> None:
    progress.say(_describe(counts))


def _describe(counts: Counter[str]) -> str:
    rows = counts["rows"]
    start = "1 row" if rows == 1 else f"{rows:,} rows"
    if not (counts["auto"] or counts["review"]):
        return f"{start}: {counts['answered']:,} answered, {rows - counts['answered']:,} without an answer."
    summary = f"{start}: {counts['auto']:,} auto ({counts['auto'] / rows:.0%}), {counts['review']:,} for review"
    reasons = [f"{reason}: {counts[reason]:,}" for reason in (UNSURE, FOREIGN, NO_LABEL, BLANK) if counts[reason]]
    return f"{summary} ({'; '.join(reasons)})." if reasons else f"{summary}."
