"""A table's rows as the model takes them: a text, with the limits in its own columns."""

from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns
from constrained_generation.files.messages import naming
from modeling_hidec.data.columns import like_training, text_columns, text_of
from modeling_hidec.data.options import LimitColumns, TextOptions
from modeling_hidec.data.rows import Record, Table, is_blank
from modeling_hidec.inference.input_rows import Row
from modeling_hidec.inference.predictor import Predictor
from modeling_hidec.inference.scope import LIMITS


class RowReader:
    def __init__(
        self, model: Predictor, table: Table, reading: TextOptions, limits: LimitColumns, verbatim: bool
    ) -> None:
        reading = like_training(reading, table, model.config.text_columns)
        named = {name: getattr(limits, f"{name}_column") for name in LIMITS}
        with naming(table.name):
            self.limits = {
                name: find_columns([column], table.columns, f"--{name}-column")[0]
                for name, column in named.items()
                if column
            }
        self.columns, self.verbatim = text_columns(table, reading, list(self.limits.values())), verbatim

    def read(self, model: Predictor, record: Record) -> Row:
        """A blank cell sets no limit."""
        place, cells = record
        row: dict[str, Any] = {"text": text_of(place, cells, self.columns, verbatim=self.verbatim)}
        for name, column in self.limits.items():
            if not is_blank(cell := cells.get(column)):
                try:
                    labels = [cell] if name == "start" else _split(model, cell)
                    ids = [model.taxonomy.ids[model.lookup.find(_as_label(label))] for label in labels]
                except HidecError as error:
                    raise HidecError(f"{place}, column {column!r}: {error}") from None
                row[name] = ids[0] if name == "start" else ids
        return row


def _split(model: Predictor, cell: Any) -> list[Any]:
    if isinstance(cell, list):
        return cell
    return [cell] if model.lookup.matches(str(cell)) else [part.strip() for part in str(cell).split("|")]


def _as_label(label: Any) -> str | list[str]:
    return [str(name) for name in label] if isinstance(label, list) else str(label)
