"""Label Studio's taxonomies: nested `Choice` tags in a labelling configuration, or `items` in JSON.

Annotations hold a choice's alias in place of its value, so the alias is kept as its code.
"""

from typing import Any
from xml.etree.ElementTree import Element

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import quoted
from constrained_generation.files.text import clean
from constrained_generation.readers.draft import TOP, Draft


def has_choices(element: Element) -> bool:
    return next(element.iter("Choice"), None) is not None


def is_item(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("value"), str) and "name" not in value


def read_configuration(root: Element, control_name: str | None) -> Draft:
    """The choices of the control with this name, or else of the only `Taxonomy`, or the only `Choices`."""
    taxonomies = list(filter(has_choices, root.iter("Taxonomy")))
    controls = taxonomies + list(root.iter("Choices")) or [root]
    names = [control.get("name", "") for control in controls]
    fitting = (
        [each for each in controls if each.get("name") == control_name] if control_name else taxonomies or controls
    )
    if len(fitting) != 1:
        raise HidecError(f"cannot tell which control holds the taxonomy. Give --name-column one of {quoted(names)}.")
    draft = read_items(_items_in(fitting[0], depth=1))
    if others := [name for name in names if name != fitting[0].get("name", "")]:
        draft.notes.append(f"The controls {quoted(others)} are left out. Choose one with --name-column.")
    return draft


def _items_in(element: Element, depth: int) -> list[dict[str, Any]]:
    """Tags for layout, such as `View`, may stand between the choices."""
    check_limit(depth, MAX_NESTING, "the depth of nesting")
    items: list[dict[str, Any]] = []
    for child in element:
        below = _items_in(child, depth + 1)
        items += [{"value": "", **child.attrib, "children": below}] if child.tag == "Choice" else below
    return items


def read_items(items: list[Any]) -> Draft:
    draft = Draft("This is a taxonomy of Label Studio.")
    waiting = [(TOP, item) for item in reversed(items)]
    while waiting:
        parent, item = waiting.pop()
        children = item.get("children") or [] if is_item(item) else None
        if not isinstance(children, list):
            raise HidecError(f"expected a choice with a value and a list of children, but found {item!r:.60}.")
        name, hint, alias = (clean(str(item.get(key) or "")) for key in ("value", "hint", "alias"))
        node = draft.add("", name, parent)
        draft.describe(node, hint, [alias])
        waiting += [(node, child) for child in reversed(children)]
    return draft
