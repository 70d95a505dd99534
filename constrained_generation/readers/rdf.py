"""An RDF graph in Turtle, N-Triples or RDF/XML, and the vocabulary that SKOS or OWL describe in it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.files.text import clean
from constrained_generation.files.xml_documents import checked_xml, is_xml

RDF_NAMESPACE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_BASE = "https://base.invalid/"
"""The base of relative URIs. Without it, rdflib would use the working folder."""

Concept = Any
"""A URI or a blank node of rdflib, which is an optional dependency."""
Link = tuple[Concept, Concept]
"""(parent, child)"""


class Literal(NamedTuple):
    language: str
    """The tag in lower case, such as "en-gb". Empty if there is none."""
    text: str


Literals = dict[Concept, list[Literal]]
"""Gives an empty list for a concept that has none."""


@dataclass(frozen=True)
class Vocabulary:
    concepts: set[Concept]
    deprecated: set[Concept]
    links: set[Link]
    labels: Literals
    synonyms: Literals
    descriptions: Literals
    notations: Literals


class Graph:
    """Nothing that the text refers to is fetched."""

    def __init__(self, text: str) -> None:
        self.rdflib = import_extra("rdflib", "skos")
        if is_xml(text):
            parser_name = "xml"
            syntax = "RDF/XML"
            text = checked_xml(text)
        else:
            parser_name = "turtle"
            syntax = "Turtle"
        try:
            self._graph = self.rdflib.Graph("SimpleMemory").parse(data=text, format=parser_name, publicID=_BASE)
        except Exception as error:  # rdflib's parsers share no class of error.
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise HidecError(f"this is not valid {syntax} ({cause}). Check that the file is whole.") from error

    def of_type(self, class_: Any) -> set[Concept]:
        return set(self._graph.subjects(self.rdflib.RDF.type, class_))

    def pairs(self, *properties: Any) -> set[tuple[Any, Any]]:
        """(subject, object) of each statement with one of these properties."""
        return {pair for property_ in properties for pair in self._graph.subject_objects(property_)}

    def deprecated(self) -> set[Concept]:
        return {concept for concept, value in self.pairs(self.rdflib.OWL.deprecated) if str(value) in ("true", "1")}

    def literals(self, *properties: Any) -> Literals:
        """Each subject's texts, in the order of the properties and then of the alphabet."""
        found = defaultdict(list)
        for property_ in properties:
            statements = sorted(self._graph.subject_objects(property_), key=_object_text)
            for subject, value in statements:
                if isinstance(value, self.rdflib.Literal) and (text := clean(str(value))):
                    language = (value.language or "").lower()
                    found[subject].append(Literal(language, text))
        return found


def _object_text(statement: tuple[Any, Any]) -> str:
    _, value = statement
    return str(value)


def id_of(resource: Any) -> str:
    """A resource's URI. One that the file gives as relative stays so."""
    return str(resource).removeprefix(_BASE) or _BASE
