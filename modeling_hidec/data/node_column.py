"""One column of labels beside a table of examples: a row's limits, a rule's label, a concordance's codes."""

from contextlib import suppress
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import naming
from constrained_generation.files.numbers import has_spare_zero
from constrained_generation.files.rows import refuse_faulty
from constrained_generation.labels.lookup import says_no_label
from modeling_hidec.data.label_cells import labels_in, mark_doubtful_codes
from modeling_hidec.data.label_matching import Matcher, is_settled
from modeling_hidec.data.rows import Records, is_blank
from modeling_hidec.data.sheet_labels import bare_labels, unescape_formula


class NodeColumn:
    """Reads its cells as examples' labels are read, with the same check for codes that have lost a zero."""

    def __init__(self, table: Records, name: str, matcher: Matcher) -> None:
        self.name = name
        self._table = table
        self._matcher = matcher
        has_kept_zero = table.is_delimited and any(has_spare_zero(str(cell)) for cell in table.values(name))
        self._are_exact = matcher.options.exact_codes or has_kept_zero
        self._nodes: dict[tuple[type, str], tuple[int, ...]] = {}

    def nodes(self, place: str, cell: Any) -> tuple[int, ...]:
        """Empty for a blank, and the root for "no label"."""
        key = (type(cell), str(cell))
        if key not in self._nodes:
            self._nodes[key] = () if is_blank(cell) else self._read(f"{place}, column {self.name!r}", cell)
        return self._nodes[key]

    def share_known(self) -> float:
        """Of the column's distinct cells in the table's sample, the share that are labels."""
        cells = set(map(str, self._table.values(self.name)))
        known = 0
        for cell in cells:
            with suppress(HidecError):
                known += is_settled(self._matcher.match([cell]))
        return known / max(1, len(cells))

    def _read(self, place: str, cell: Any) -> tuple[int, ...]:
        matcher = self._matcher
        with naming(place):
            refuse_faulty([cell])
            labels = labels_in(bare_labels(unescape_formula(cell)) if type(cell) is str else cell)
            if len(labels) == 1 and says_no_label(labels[0]) and not matcher.fits(cell):
                return (matcher.taxonomy.root,)
            mark_doubtful_codes([labels], self._table.is_delimited, self._are_exact)
            matcher.refuse_lost_zeros(labels)
            return tuple(dict.fromkeys(matcher.settle(matcher.match(labels))))
