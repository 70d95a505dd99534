"""Product feeds for Google Merchant Center: a table, or RSS or Atom with Google's elements."""

import html
from collections import defaultdict
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

from constrained_generation.files.xml_documents import local_name, parse_xml
from modeling_hidec.data.rows import Cells, Layout, Records

NAMESPACE = "://base.google.com/ns/1.0"


def recognise(table: Records) -> Records | None:
    titles = table.with_keys("title")
    categories = table.with_keys("googleproductcategory", "producttype")
    has_signature = table.with_keys("googleproductcategory", "imagelink", "availability")
    if not (titles and categories and has_signature and table.with_keys("id")):
        return None
    layout = Layout(
        name="Google Merchant feed",
        text_columns=titles[:1] + table.with_keys("description", "summary")[:1],
        label_columns=categories,
        label_cell=_category,
    )
    return replace(table, layout=layout)


def _category(row: Cells, column: str) -> Any:
    """Feeds often escape `&` and `>` even where they are no XML."""
    cell = row.get(column)
    return html.unescape(cell) if isinstance(cell, str) else cell


def feed_table(name: str, text: str) -> Records:
    """One row per item, with a column for each element that any item has."""
    items = [_cells(element) for element in parse_xml(text).iter() if local_name(element) in ("item", "entry")]
    blanks = {column: "" for cells in items for column in cells}
    records = ((f"{name}, item {number}", blanks | cells) for number, cells in enumerate(items, 1))
    return Records.of(name, records, layout=Layout("XML feed"))


def _cells(item: Element) -> dict[str, str]:
    """An element that is repeated, as `product_type` may be, gives one value a line."""
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for element in item:
        values[local_name(element)]["".join(element.itertext()).strip()] = None
    return {column: "\n".join(texts) for column, texts in values.items()}
