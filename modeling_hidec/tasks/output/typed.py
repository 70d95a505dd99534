"""The outputs whose columns have types: Parquet files and data frames."""

import base64
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import ipc, parquet

from constrained_generation.errors import HidecError
from modeling_hidec.core.predictor import WINDOW
from modeling_hidec.core.table_cells import plain_cell
from modeling_hidec.data.rows import Records
from modeling_hidec.tasks.output.columns import Columns, flat_cell, own_cells
from modeling_hidec.tasks.output.formats import Format
from modeling_hidec.tasks.output.into import Into
from modeling_hidec.tasks.output.results import Contents, Result

_MISFITS = (pyarrow.ArrowException, TypeError, OverflowError)


class FrameFormat(Format):
    """Each line has only the cells that hidec writes, and `types` their Arrow types. The input keeps its names."""

    def __init__(self, table: Records, contents: Contents, into: Into | None) -> None:
        if into and (into.column in table.class_columns or {list, dict} & {*map(type, table.values(into.column))}):
            raise HidecError(f"{into.column!r} holds lists or class numbers, and --into writes texts. Leave it out.")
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
    """The rows wait as Arrow's own batches. From a Parquet `original`, the input's columns are copied as they are."""

    def __init__(self, table: Records, contents: Contents, into: Into | None, original: Any) -> None:
        super().__init__(table, contents, into)
        self._names = table.columns
        self._original = original
        own = {} if original else {name: _type_of(table.values(name)) for name in table.columns}
        self._schema = pyarrow.schema(own | self.types)
        self.header = str(self._schema)

    def text(self, results: Iterable[Result]) -> str:
        results = list(results)
        rows = []
        for result in results:
            own_cells(self._names, result)  # It refuses a column that the first rows lacked.
            fills = None if self._original else self._into
            rows.append(fills.row(result) if fills else {**result.record[1], **self.line(result)})
        arrays = []
        for field in self._schema:
            try:
                arrays.append(_array(field.type, [row.get(field.name) for row in rows]))
            except _MISFITS as error:
                raise HidecError(
                    f"The column {field.name!r} begins with values of the type {field.type}, but from "
                    f"{results[0].record[0]} on it has others too ({error}). Make them alike, or write JSON lines."
                ) from None
        return base64.b64encode(pyarrow.record_batch(arrays, self._schema).serialize()).decode()

    def _write(self, texts: Iterable[str], path: Path) -> None:
        batches = (ipc.read_record_batch(base64.b64decode(text), self._schema) for text in texts)
        answers = (pyarrow.Table.from_batches([batch]) for batch in batches)
        tables = _beside(self._original, answers) if self._original else answers
        first = next(tables)
        with parquet.ParquetWriter(path, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)


def _beside(original: Any, answers: Iterable[pyarrow.Table]) -> Iterator[pyarrow.Table]:
    """The file's rows, each part with the columns of its answers."""
    with parquet.ParquetFile(original) as file:
        batches = file.iter_batches(WINDOW)
        waiting = file.schema_arrow.empty_table()
        for added in answers:
            while len(waiting) < len(added):
                waiting = pyarrow.concat_tables([waiting, pyarrow.Table.from_batches([next(batches)])])
            table, waiting = waiting[: len(added)], waiting[len(added) :]
            for name in added.column_names:
                is_own = name in table.column_names
                table = _filled(table, name, added[name]) if is_own else table.append_column(name, added[name])
            yield table


def _filled(table: pyarrow.Table, name: str, answers: pyarrow.ChunkedArray) -> pyarrow.Table:
    """The column becomes one of texts, so pandas must no longer find its earlier type in the file."""
    cells = list(map(filled_text, table[name].to_pylist(), answers.to_pylist()))
    metadata = table.schema.metadata or {}
    if pandas := table.schema.pandas_metadata:
        pandas["columns"] = [column for column in pandas["columns"] if column["field_name"] != name]
        metadata[b"pandas"] = json.dumps(pandas)
    table = table.set_column(table.column_names.index(name), name, pyarrow.array(cells, pyarrow.string()))
    return table.replace_schema_metadata(metadata)


def filled_text(own: Any, answer: str | None) -> str | None:
    """A column of codes with blanks is one of floats in pandas, and its 12.0 was 12."""
    own = plain_cell(own)
    return answer or _text(int(own) if isinstance(own, float) and own.is_integer() else own)


def _array(kind: pyarrow.DataType, cells: list[Any]) -> pyarrow.Array:
    """Asked for a type, Arrow would cut 1.5 down to 1."""
    if kind == pyarrow.string():
        return pyarrow.array(map(_text, cells), kind)
    schemas = [pyarrow.schema({"": own}) for own in (kind, pyarrow.infer_type(cells))]
    if not pyarrow.unify_schemas(schemas, promote_options="permissive").equals(schemas[0]):
        raise TypeError(schemas[1].types[0])
    return pyarrow.array(cells, kind)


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
