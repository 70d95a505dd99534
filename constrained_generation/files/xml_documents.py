"""Recognises and parses XML. Nothing that a file refers to is fetched."""

import re
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_ENTITY, check_limit

_XML_START = re.compile(
    r"\s*<(\?xml|!DOCTYPE|!--|[\w.-]+(:[\w.-]+)?\s+[\w:]+\s*=|\w+:RDF|[\w.-]+>\s*<[\w!].*?(/>|</))",
    re.DOTALL,
)
"""A declaration, a tag with an attribute, or a bare tag that more markup follows. A name such as `<none>` is no XML."""
_XML_DECLARATION = re.compile(r"^\s*<\?xml[^>]*>")
_ENTITY_REFERENCE = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)([^#;&\s]+);")


def is_xml(head: str) -> bool:
    return bool(_XML_START.match(head))


def parse_xml(text: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(checked_xml(text))
    except ElementTree.ParseError as error:
        raise HidecError(f"this is not valid XML ({error}). Mend it, or check that it is whole.") from error


def local_name(element: ElementTree.Element) -> str:
    """The element's tag without its namespace."""
    _, _, name = element.tag.rpartition("}")
    return name


def checked_xml(text: str) -> str:
    """The text without its declaration, since it is decoded already, and with its entities checked."""
    text = _XML_DECLARATION.sub("", text)
    _check_entities(text)
    return text


def _check_entities(text: str) -> None:
    """Refuse an XML entity that is huge or names another file. Others abbreviate namespaces."""
    sizes: dict[str, int] = {}

    def declare(name: str, is_parameter: bool, value: str | None, *_: Any) -> None:
        if value is None or is_parameter:
            raise HidecError(
                f"the XML entity {name!r} is not plain text, and is never loaded. Write its text in place."
            )
        referenced = _ENTITY_REFERENCE.findall(value)
        sizes[name] = len(value) + sum(sizes.get(other, MAX_ENTITY) for other in referenced)
        check_limit(sizes[name], MAX_ENTITY, f"the length of the XML entity {name!r}")

    def stop(*_: Any) -> None:
        raise StopIteration

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = declare
    parser.StartElementHandler = stop  # Entities are declared before the first element.
    with suppress(StopIteration, expat.ExpatError):  # The real parser reports bad XML.
        parser.Parse(text, True)
