"""A table's rows as the model takes them: a text, with the limits in its own columns."""

from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns
from constrained_generation.files.messages import naming
from modeling_hidec.core.limits import LIMITS
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.data.columns import like_training, text_columns, text_of
from modeling_hidec.data.options import LimitColumns, TextOptions
from modeling_hidec.data.rows import Record, Records, is_blank


class RowReader:
    """Finds a table's columns of texts and of limits, and reads its records from them.

    Args:
        verbatim: Keep each text exactly as it stands in the table, as the offsets of an explanation need.
    """

    def __init__(
        self, model: Predictor, table: Records, reading: TextOptions, limits: LimitColumns, verbatim: bool
    ) -> None:
        self.limit_columns = _find_limit_columns(table, limits)
        taken = list(self.limit_columns.values())
        self.columns = text_columns(table, like_training(reading, table, model.config.text_columns, taken), taken)
        self.verbatim = verbatim

    def read(self, model: Predictor, record: Record) -> dict[str, Any]:
        """A blank cell sets no limit."""
        place, cells = record
        row: dict[str, Any] = {"text": text_of(place, cells, self.columns, verbatim=self.verbatim)}
        for limit, column in self.limit_columns.items():
            cell = cells.get(column)
            if is_blank(cell):
                continue
            try:
                if limit == "start":
                    row[limit] = _id_of(model, cell)
                else:
                    row[limit] = [_id_of(model, label) for label in _labels_in(model, cell)]
            except HidecError as error:
                raise HidecError(f"{place}, column {column!r}: {error}") from None
        return row


def _find_limit_columns(table: Records, limits: LimitColumns) -> dict[str, str]:
    """The table's column for each of `start`, `allow` and `block` that the user named one for."""
    columns = {}
    with naming(table.name):
        for limit in LIMITS:
            if given := getattr(limits, f"{limit}_column"):
                columns[limit] = find_columns([given], table.columns, f"--{limit}-column")[0]
    return columns


def _labels_in(model: Predictor, cell: Any) -> list[Any]:
    """A text is split at `|`, unless it is a label as a whole."""
    if isinstance(cell, list):
        return cell
    if model.lookup.matches(str(cell)):
        return [cell]
    return [part.strip() for part in str(cell).split("|")]


def _id_of(model: Predictor, label: Any) -> str:
    """A list is a path. A number, as a spreadsheet holds a code, is read as its text."""
    as_text = [str(name) for name in label] if isinstance(label, list) else str(label)
    return model.taxonomy.ids[model.lookup.find(as_text)]
