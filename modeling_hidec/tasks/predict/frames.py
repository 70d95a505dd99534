"""A data frame in, and the same frame out with its answers."""

from typing import Any, TypeVar

import narwhals

from constrained_generation.errors import HidecError
from modeling_hidec.storage.opening import Model
from modeling_hidec.tasks.output.typed import FrameFormat, filled_text
from modeling_hidec.tasks.predict.destination import Destination
from modeling_hidec.tasks.predict.run import predict_table

Frame = TypeVar("Frame")
_TYPES = {"string": narwhals.String, "double": narwhals.Float64, "int64": narwhals.Int64, "bool": narwhals.Boolean}


def predict_frame(model: Model, frame: Frame, *, quiet: bool = True, **options: Any) -> Frame:
    """A new frame of the same kind, with its index and columns, and with the answers' columns added.

    It takes the keywords of `predict`. With `into`, the blank cells of that column are filled instead.

    Args:
        frame: Of pandas, polars or Arrow. A lazy one is collected, and comes back lazy.
    """
    given: Any = narwhals.from_native(frame, pass_through=True)
    if not isinstance(given, narwhals.DataFrame | narwhals.LazyFrame):
        raise HidecError(f"Expected a frame of pandas, polars or Arrow, but got {frame!r:.60}. Use `predict` for that.")
    is_lazy = isinstance(given, narwhals.LazyFrame)
    table: Any = given.collect() if isinstance(given, narwhals.LazyFrame) else given
    source = table.to_native() if len(table) else [dict.fromkeys(table.columns, "")]  # It still gets the columns.
    lines: list[dict[str, Any]] = []
    form = predict_table(model, Destination(source, None, is_frame=True), options, quiet, lines)
    assert isinstance(form, FrameFormat)
    lines = lines[: len(table)]

    columns = []
    for name, kind in form.types.items():
        cells = [line[name] for line in lines]
        dtype = _TYPES[str(kind)]
        if name in table.columns:
            cells = list(map(filled_text, table[name].to_list(), cells))
        backend = narwhals.get_native_namespace(table)
        columns.append(_series(name, cells, dtype, backend))
    answered = table.with_columns(*columns)
    return (answered.lazy() if is_lazy else answered).to_native()


def _series(name: str, cells: list[Any], dtype: Any, backend: Any) -> Any:
    """Only pandas's own nullable types keep a blank as a blank."""
    if backend.__name__ == "pandas":
        native = {narwhals.String: "string", narwhals.Int64: "Int64", narwhals.Boolean: "boolean"}.get(dtype, float)
        return narwhals.from_native(backend.Series(cells, name=name, dtype=native), series_only=True)
    return narwhals.new_series(name, cells, dtype, backend=backend)
