"""Shopify's product export. A product's further variants and images follow it, in rows with the same handle."""

from dataclasses import replace
from typing import Any

from modeling_hidec.data.rows import Cells, Layout, Records, is_blank

NAME = "Shopify product export"
_CATEGORY_KEYS = [
    *["productcategory", "standardizedproducttype", "standardproducttype"],
    *["googleshoppinggoogleproductcategory", "type", "customproducttype"],
]
"""In the order of preference. The columns have been renamed over the years."""


def recognise(table: Records) -> Records | None:
    handles = table.with_keys("handle", "urlhandle")
    titles = table.with_keys("title")
    bodies = table.with_keys("bodyhtml", "description")
    has_signature = table.with_keys("bodyhtml", "vendor", "option1value")
    if not (handles and titles and has_signature):
        return None
    seen_handles = set()

    def reason_to_leave_out(row: Cells) -> str:
        handle = row.get(handles[0])
        is_further_row = handle in seen_handles and not is_blank(handle)
        seen_handles.add(handle)
        return "further variants or images of a product" if is_further_row else ""

    layout = Layout(
        name=NAME,
        text_columns=titles[:1] + bodies[:1],
        label_columns=table.with_keys(*_CATEGORY_KEYS),
        label_cell=_category,
        reason_to_leave_out=reason_to_leave_out,
    )
    return replace(table, layout=layout)


def _category(row: Cells, column: str) -> Any:
    cell = row.get(column)
    return None if cell == "Uncategorized" else cell
