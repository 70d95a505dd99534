"""Label Studio's taxonomies: nested `Choice` tags in a labelling configuration, or `items` in JSON.

Annotations hold a choice's alias in place of its value, so the alias is kept as its code.
"""

from typing import Any
from xml.etree.ElementTree import Element

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import quoted, warn
from constrained_generation.files.text import clean
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.nodes import TOP, Nodes

Item = dict[str, Any]
"""A choice: its `value`, and perhaps its `alias`, `hint` and `children`."""


def is_configuration(root: Element) -> bool:
    return next(root.iter("Choice"), None) is not None


def is_item_list(value: Any) -> bool:
    items = value.get("items") if isinstance(value, dict) else None
    return isinstance(items, list) and bool(items) and all(map(_is_item, items))


def _is_item(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("value"), str) and "name" not in value


def read_configuration(root: Element, control_name: str | None) -> Taxonomy:
    """The choices of the control with this name, or else of the only `Taxonomy`, or the only `Choices`."""
    taxonomies = [control for control in root.iter("Taxonomy") if is_configuration(control)]
    controls = taxonomies + list(root.iter("Choices")) or [root]
    names = [control.get("name", "") for control in controls]
    if control_name:
        fitting = [control for control in controls if control.get("name") == control_name]
    else:
        fitting = taxonomies or controls
    if len(fitting) != 1:
        raise HidecError(f"cannot tell which control holds the taxonomy. Give --name-column one of {quoted(names)}.")
    [chosen] = fitting
    if others := [name for name in names if name != chosen.get("name", "")]:
        warn(f"The controls {quoted(others)} are left out of the taxonomy. Choose one with --name-column.")
    return read_items(_items_in(chosen, depth=1))


def _items_in(element: Element, depth: int) -> list[Item]:
    """Tags for layout, such as `View`, may stand between the choices."""
    check_limit(depth, MAX_NESTING, "the depth of nesting")
    items = []
    for child in element:
        below = _items_in(child, depth + 1)
        if child.tag == "Choice":
            items.append({"value": "", **child.attrib, "children": below})
        else:
            items += below
    return items


def read_items(items: list[Item]) -> Taxonomy:
    nodes = Nodes()
    waiting = [(TOP, item) for item in reversed(items)]
    while waiting:
        parent, item = waiting.pop()
        children = item.get("children") or [] if _is_item(item) else None
        if not isinstance(children, list):
            raise HidecError(f"expected a choice with a value and a list of children, but found {item!r:.60}.")
        node = nodes.child(parent, clean(item["value"]))
        nodes.describe(node, clean(str(item.get("hint") or "")), codes=[clean(str(item.get("alias") or ""))])
        waiting += [(node, child) for child in reversed(children)]
    return nodes.build()
