"""A table's rows as the model takes them: a text, with the limits in its own columns."""

from collections.abc import Sequence
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns
from constrained_generation.files.messages import naming
from modeling_hidec.core.input_rows import TextRow
from modeling_hidec.core.limits import LIMITS
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.data.columns import like_training, text_columns, text_of
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.node_column import NodeColumn
from modeling_hidec.data.options import LimitColumns, ReadOptions, TextOptions
from modeling_hidec.data.rows import Record, Records


class RowReader:
    """Finds a table's columns of texts and of limits, and reads its records from them.

    Args:
        verbatim: Keep each text exactly as it stands in the table, as the offsets of an explanation need.
        taken: Further columns that hold no texts.
    """

    def __init__(
        self,
        model: Predictor,
        table: Records,
        reading: TextOptions,
        limits: LimitColumns,
        verbatim: bool,
        taken: Sequence[str] = (),
    ) -> None:
        matcher = Matcher(model.taxonomy, ReadOptions(exact_codes=limits.exact_codes))
        self.limit_columns: dict[str, NodeColumn] = {}
        for limit in LIMITS:
            if given := getattr(limits, f"{limit}_column"):
                with naming(table.name):
                    [name] = find_columns([given], table.columns, f"--{limit}-column")
                self.limit_columns[limit] = NodeColumn(table, name, matcher)
        taken = [*taken, *(column.name for column in self.limit_columns.values())]
        self.columns = text_columns(table, like_training(reading, table, model.config.text_columns, taken), taken)
        self.verbatim = verbatim

    def read(self, model: Predictor, record: Record) -> TextRow:
        """A blank cell sets no limit."""
        place, cells = record
        ids = model.taxonomy.ids
        limits: dict[str, Any] = {}
        for limit, column in self.limit_columns.items():
            cell = cells.get(column.name)
            is_path = limit == "start" and cell and isinstance(cell, list)
            nodes = column.nodes(place, [cell] if is_path else cell)
            if model.taxonomy.root in nodes or (limit == "start" and len(nodes) > 1):
                raise HidecError(f"{place}, column {column.name!r}: {cell!r} is not one label of the taxonomy.")
            if nodes:
                limits[limit] = ids[nodes[0]] if limit == "start" else [ids[node] for node in nodes]
        return TextRow.of(cells, text_of(place, cells, self.columns, verbatim=self.verbatim), **limits)
