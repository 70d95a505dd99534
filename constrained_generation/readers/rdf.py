"""Parses Turtle, N-Triples and RDF/XML into an rdflib graph. Nothing that a file refers to is fetched."""

import re
from contextlib import suppress
from typing import Any
from xml.parsers import expat

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_ENTITY, check_limit

XML_START = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|[\w.-]+(:[\w.-]+)?\s+[\w:]+\s*=|\w+:RDF)")
_XML_DECLARATION = re.compile(r"^\s*<\?xml[^>]*>")
_ENTITY_REFERENCE = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)([^#;&\s]+);")
_BASE = "https://base.invalid/"
"""The base of relative URIs. Without it, rdflib would use the working folder."""


def parse_rdf(rdflib: Any, text: str) -> Any:
    if XML_START.match(text):
        parser_name = "xml"
        syntax = "RDF/XML"
        text = _XML_DECLARATION.sub("", text)  # The text is decoded, whatever encoding it declares.
        _check_entities(text)
    else:
        parser_name = "turtle"
        syntax = "Turtle"
    try:
        return rdflib.Graph("SimpleMemory").parse(data=text, format=parser_name, publicID=_BASE)
    except Exception as error:  # rdflib's parsers share no class of error.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise HidecError(f"this is not valid {syntax} ({cause}). Check that the file is whole.") from error


def id_of(resource: Any) -> str:
    """A resource's URI. One that the file gives as relative stays so."""
    return str(resource).removeprefix(_BASE) or _BASE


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
    with suppress(StopIteration, expat.ExpatError):  # rdflib reports bad XML.
        parser.Parse(text, True)
