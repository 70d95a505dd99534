"""Label Studio's exports.

In JSON, a task holds its `data` and its `annotations`. In CSV, TSV and JSON-MIN, a row holds one annotation.
Either way, each field of the data and each `Taxonomy` or `Choices` control becomes a column.
"""

from dataclasses import replace
from typing import Any

from modeling_hidec.data.label_cells import OneLabel, parsed_cell
from modeling_hidec.data.rows import Cells, Layout, Records, filled_cell

_NAME = "Label Studio export"
_ROW_BOOKKEEPING = ["id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement"]
_CONTROL_TYPES = ("taxonomy", "choices")
"""In the order of preference."""


def recognise(table: Records) -> Records | None:
    if all(_is_task(row) for _, row in table.sample):
        return _with_tasks_unpacked(table)
    if "annotation_id" not in table.columns or "annotator" not in table.columns:
        return None
    types = {column: _type_in(table.values(column)[:50]) for column in table.columns}
    layout = Layout(
        name=_NAME,
        label_columns=_likeliest(types),
        label_columns_compete=True,
        bookkeeping=_ROW_BOOKKEEPING,
        label_cell=_row_labels,
    )
    return replace(table, layout=layout)


def _is_task(row: Cells) -> bool:
    return isinstance(row.get("data"), dict) and isinstance(row.get("annotations", row.get("completions")), list)


def _likeliest(types: dict[str, str | None]) -> list[str]:
    """Of the columns with these types of control, those with the best type."""
    for wanted in _CONTROL_TYPES:
        if columns := [column for column, type_ in types.items() if type_ == wanted]:
            return columns
    return []


def _type_in(cells: list[Any]) -> str | None:
    """The type of control that wrote cells such as `[{"taxonomy": [...]}]`. A single choice is written bare."""
    for cell in cells:
        for type_ in _CONTROL_TYPES:
            if str(cell).lstrip("[{\"' ").startswith((f'{type_}":', f"{type_}':")):
                return type_
    return None


def _row_labels(row: Cells, column: str) -> Any:
    cell = parsed_cell(row.get(column))
    if isinstance(cell, dict) and isinstance(cell.get("choices"), list):
        cell = _labels(cell["choices"])
    return None if cell == [] else cell


def _labels(values: list[Any]) -> list[Any]:
    """A choice is one label, and a taxonomy's value is a path."""
    return [OneLabel(value) if isinstance(value, str) else value for value in values]


def _with_tasks_unpacked(table: Records) -> Records:
    tasks = [row for _, row in table.sample]
    types: dict[str, str | None] = {}
    for task in tasks:
        for annotation in _annotations(task):
            types |= {result["from_name"]: result["type"] for result in _results(annotation)}
    fields = list(dict.fromkeys(field for task in tasks for field in task["data"]))

    def unpacked(task: Cells) -> Cells:
        labels: dict[str, list[Any]] = {control: [] for control in types}
        for annotation in _annotations(task)[-1:]:
            for result in _results(annotation):
                labels.setdefault(result["from_name"], []).extend(_labels(result["value"][result["type"]]))
        data = task.get("data")
        return {**task, **(data if isinstance(data, dict) else {}), **labels}

    def remark(row: Cells) -> str:
        has_several = len(_annotations(row)) > 1
        return "with several annotations, of which the ground truth or else the last is read" if has_several else ""

    layout = Layout(
        name=_NAME,
        label_columns=_likeliest(types),
        label_columns_compete=True,
        bookkeeping=[column for column in table.columns if column not in fields and column not in types],
        unpacked=["data", "annotations", "completions"],
        remark=remark,
        label_cell=filled_cell,
    )
    columns = list(dict.fromkeys([*fields, *types, *table.columns]))
    return replace(table.map_rows(unpacked), columns=columns, layout=layout)


def _annotations(task: Cells) -> list[dict[str, Any]]:
    """Those that were not skipped, with the ground truth last."""
    listed = _objects(task.get("annotations", task.get("completions")))
    done = [annotation for annotation in listed if not annotation.get("was_cancelled")]
    return sorted(done, key=lambda annotation: bool(annotation.get("ground_truth")))


def _results(annotation: dict[str, Any]) -> list[dict[str, Any]]:
    """The results that classify the whole task. One that has a `start` classifies a span."""
    results = []
    for result in _objects(annotation.get("result")):
        value = result.get("value")
        if result.get("type") not in _CONTROL_TYPES or not isinstance(value, dict) or "start" in value:
            continue
        if isinstance(value.get(result["type"]), list):
            results.append({**result, "from_name": str(result.get("from_name") or result["type"])})
    return results


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
