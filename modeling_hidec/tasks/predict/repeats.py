"""Answers each distinct row of a table once."""

import pickle
from collections.abc import Callable

from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.input_rows import TextRow
from modeling_hidec.core.rule_table import RuleTable
from modeling_hidec.tasks.predict.workers import Workers

MOST_BYTES = 2**25
"""About 60,000 short rows. With more it starts again, so that memory does not grow with the table."""


class Repeats:
    """Remembers the verdicts of a run as bytes. These take little memory, and give each row a copy of its own."""

    def __init__(self, workers: Workers, rules: RuleTable | None) -> None:
        self._workers = workers
        self._rules = rules
        self._kept: dict[str, tuple[list[bytes], int]] = {}
        self._bytes = 0

    def ask(self, rows: list[TextRow]) -> Callable[[], list[Verdict]]:
        """A call that waits for the rows' verdicts. These calls must come in the order of asking."""
        if self._bytes > MOST_BYTES:
            self._kept = {}
            self._bytes = 0
        keys = [repr((row, self._rules and self._rules.cells_of(row.cells))) for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._kept}
        future = self._workers.submit(list(new.values()))
        fresh: list[bytes] = []
        self._kept.update((key, (fresh, place)) for place, key in enumerate(new))
        places = [self._kept[key] for key in keys]

        def verdicts() -> list[Verdict]:
            fresh[:] = future.result()
            self._bytes += sum(map(len, new)) + sum(map(len, fresh))
            return [pickle.loads(packed[place]) for packed, place in places]

        return verdicts
