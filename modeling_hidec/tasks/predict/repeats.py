"""Answers each distinct row of a table once."""

import pickle
from collections.abc import Callable

from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.input_rows import TextRow
from modeling_hidec.core.rule_table import RuleTable

MOST_BYTES = 2**25
"""About 60,000 short rows. With more it starts again, so that memory does not grow with the table."""


class Repeats:
    """Remembers the verdicts of a run as bytes. These take little memory, and give each row a copy of its own."""

    def __init__(self, assess: Callable[[list[TextRow]], list[Verdict]], rules: RuleTable | None) -> None:
        self._assess = assess
        self._rules = rules
        self._kept: dict[str, bytes] = {}
        self._bytes = 0

    def verdicts(self, rows: list[TextRow]) -> list[Verdict]:
        if self._bytes > MOST_BYTES:
            self._kept = {}
            self._bytes = 0
        keys = [repr((row, self._rules and self._rules.cells_of(row.cells))) for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._kept}
        fresh = dict(zip(new, self._assess(list(new.values())), strict=True))
        for key, verdict in fresh.items():
            self._kept[key] = pickle.dumps(verdict)
            self._bytes += len(key) + len(self._kept[key])
        return [fresh.pop(key) if key in fresh else pickle.loads(self._kept[key]) for key in keys]
