r"""WooCommerce's product export.

Commas separate the categories, and `\,` is a comma within a name. In descriptions, `\n` is a line break.
"""

import html
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from modeling_hidec.data.label_cells import OneLabel, split_labels
from modeling_hidec.data.rows import Cells, EscapedText, Layout, Records

NAME = "WooCommerce product export"
_ESCAPED_BREAK = re.compile(r"\\(\\)?n")


def recognise(table: Records) -> Records | None:
    types = table.with_keys("type")
    names = table.with_keys("name")
    categories = table.with_keys("categories")
    has_signature = table.with_keys("shortdescription", "visibilityincatalog", "regularprice")
    if not (types and names and categories and has_signature):
        return None
    descriptions = table.with_keys("shortdescription", "description")

    def with_line_breaks(row: Cells) -> Cells:
        return {**row, **{column: _description(row[column]) for column in descriptions if column in row}}

    def reason_to_leave_out(row: Cells) -> str:
        return "variations of a product" if "variation" in str(row.get(types[0])) else ""

    layout = Layout(
        name=NAME,
        text_columns=names[:1] + descriptions,
        label_columns=categories,
        label_cell=_categories,
        reason_to_leave_out=reason_to_leave_out,
    )
    return replace(table.map_rows(with_line_breaks), layout=layout)


def _description(cell: Any) -> Any:
    if not isinstance(cell, str) or "\\n" not in cell:
        return cell
    return EscapedText(cell, _ESCAPED_BREAK.sub(lambda match: "\\n" if match[1] else "\n", cell))


def spell_categories(paths: Sequence[str]) -> str:
    return ", ".join(path.replace(",", "\\,") for path in paths)


def _categories(row: Cells, column: str) -> Any:
    cell = row.get(column)
    if not isinstance(cell, str):
        return cell
    paths = split_labels(html.unescape(cell), ",")
    return [OneLabel(path) for path in paths if path != "Uncategorized"] or None
