"""The outputs whose columns have types: Parquet files and data frames."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import ipc, parquet

from constrained_generation.errors import HidecError
from modeling_hidec.data.rows import Records
from modeling_hidec.tasks.output.columns import Columns, flat_cell, own_cells
from modeling_hidec.tasks.output.formats import Format
from modeling_hidec.tasks.output.into import Into
from modeling_hidec.tasks.output.results import Contents, Result

_MISFITS = (pyarrow.ArrowException, TypeError, OverflowError)


class FrameFormat(Format):
    """Each line has only the cells that hidec writes, and `types` their Arrow types. The input keeps its names."""

    def __init__(self, table: Records, contents: Contents, into: Into | None) -> None:
        self._into = into
        self._columns = Columns(table, contents)
        special = {"predicted_calibrated": pyarrow.bool_(), "predicted_rule": pyarrow.int64()}
        special |= {"predicted_score": pyarrow.float64()} if contents.has_one_answer else {}
        self.types = {into.column: pyarrow.string()} if into else {}
        for name in () if into else self._columns.added:
            kind = special.get(name.replace("_new", ""), pyarrow.string())
            while name in table.columns:
                name += "_new"
            self.types[name] = kind

    def line(self, result: Result) -> dict[str, Any]:
        if self._into:
            return {self._into.column: self._into.cell(result)}
        cells = zip(self.types.items(), self._columns.added_cells(result), strict=True)
        return {name: _typed(cell, kind) for (name, kind), cell in cells}


class ParquetFormat(FrameFormat):
    """The rows wait as Arrow's own batches, which keep dates and decimals. `original` is a Parquet input."""

    def __init__(self, table: Records, contents: Contents, into: Into | None, original: Any) -> None:
        super().__init__(table, contents, into)
        self._names = table.columns
        given = {field.name: field.type for field in parquet.read_schema(original)} if original else {}
        self._given = {name: kind for name, kind in given.items() if name not in table.class_columns}
        own = {name: self._given.get(name) or _type_of(table.values(name)) for name in table.columns}
        self._schema = pyarrow.schema(own | self.types)
        self.header = str(self._schema)

    def text(self, results: Iterable[Result]) -> str:
        results = list(results)
        rows = []
        for result in results:
            own_cells(self._names, result)  # It refuses a column that the first rows lacked.
            rows.append(self._into.row(result) if self._into else {**result.record[1], **self.line(result)})
        arrays = []
        for field in self._schema:
            cells = [row.get(field.name) for row in rows]
            try:
                arrays.append(self._array(field, cells))
            except _MISFITS as error:
                raise HidecError(
                    f"The column {field.name!r} begins with values of the type {field.type}, but from "
                    f"{results[0].record[0]} on it has others too ({error}). Make them alike, or write JSON lines."
                ) from None
        return base64.b64encode(pyarrow.record_batch(arrays, self._schema).serialize()).decode()

    def _array(self, field: pyarrow.Field, cells: list[Any]) -> pyarrow.Array:
        """Asked for a type, Arrow would cut 1.5 down to 1."""
        if field.type == pyarrow.string():
            return pyarrow.array(map(_text, cells), field.type)
        if field.name not in self._given:
            schemas = [pyarrow.schema({field.name: kind}) for kind in (field.type, pyarrow.infer_type(cells))]
            if not pyarrow.unify_schemas(schemas, promote_options="permissive").equals(schemas[0]):
                raise TypeError(schemas[1].types[0])
        return pyarrow.array(cells, field.type)

    def _write(self, texts: Iterable[str], path: Path) -> None:
        with parquet.ParquetWriter(path, self._schema) as writer:
            for text in texts:
                writer.write_batch(ipc.read_record_batch(base64.b64decode(text), self._schema))


def _type_of(cells: list[Any]) -> pyarrow.DataType:
    """Cells of several kinds become texts, and so do objects, whose keys may differ."""
    with suppress(*_MISFITS):
        kind = pyarrow.array(cells).type
        if "null" not in str(kind) and "struct" not in str(kind):
            return kind
    return pyarrow.string()


def _text(cell: Any) -> str | None:
    return None if cell is None else str(flat_cell(cell))


def _typed(cell: Any, kind: pyarrow.DataType) -> Any:
    if cell is None or cell == "":
        return None
    if kind == pyarrow.bool_():
        return cell.startswith("True")
    return float(cell) if kind == pyarrow.float64() else cell
