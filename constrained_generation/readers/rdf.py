"""SKOS and OWL vocabularies in Turtle, N-Triples or RDF/XML. Nothing that a file refers to is fetched."""

import re
from collections import Counter, defaultdict
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.files.messages import some
from constrained_generation.files.text import clean
from constrained_generation.files.xml_documents import checked_xml, is_xml
from constrained_generation.readers.draft import Draft

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "xl": "http://www.w3.org/2008/05/skos-xl#",
    "iso": "http://purl.org/iso25964/skos-thes#",
    "dc": "http://purl.org/dc/terms/",
    "obo": "http://purl.obolibrary.org/obo/",
    "oio": "http://www.geneontology.org/formats/oboInOwl#",
}
_BASE = "https://base.invalid/"
"""The base of relative URIs. Without it, rdflib would use the working folder."""
_BROADER = "skos:broader iso:broaderGeneric iso:broaderPartitive iso:broaderInstantial"
_DESCRIPTIONS = "obo:IAO_0000115 skos:definition skos:scopeNote dc:description rdfs:comment"
_SYNONYMS = """skos:altLabel skos:hiddenLabel xl:altLabel
    oio:hasExactSynonym oio:hasNarrowSynonym oio:hasBroadSynonym oio:hasRelatedSynonym"""

_Links = set[tuple[Any, Any]]
"""(child, parent)"""
_Texts = list[tuple[str, str]]
"""(The language tag in lower case, which may be empty; the text)"""


def is_built_in(uri: str) -> bool:
    """Whether it is a class of the language itself, such as `owl:Thing`, and so no label."""
    return uri.startswith((NAMESPACES["owl"], NAMESPACES["rdfs"], NAMESPACES["oio"] + "ObsoleteClass", "owl:Thing"))


class _Graph:
    """Properties and classes are given as `skos:broader`, with spaces between several."""

    def __init__(self, text: str) -> None:
        self.rdflib = import_extra("rdflib", "skos")
        parser, syntax = ("xml", "RDF/XML") if is_xml(text) else ("turtle", "Turtle")
        text = checked_xml(text) if parser == "xml" else text
        try:
            self._graph = self.rdflib.Graph("SimpleMemory").parse(data=text, format=parser, publicID=_BASE)
        except Exception as error:  # rdflib's parsers share no class of error.
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise HidecError(f"this is not valid {syntax} ({cause}). Check that the file is whole.") from error

    def terms(self, names: str) -> list[Any]:
        parts = (name.split(":") for name in names.split())
        return [self.rdflib.URIRef(NAMESPACES[prefix] + name) for prefix, name in parts]

    def having(self, property_: str, values: str) -> set[Any]:
        [term] = self.terms(property_)
        return {subject for value in self.terms(values) for subject in self._graph.subjects(term, value)}

    def pairs(self, properties: str) -> _Links:
        return {pair for term in self.terms(properties) for pair in self._graph.subject_objects(term)}

    def texts(self, properties: str) -> dict[Any, _Texts]:
        """In the order of the properties, and then of the alphabet. A text may be wrapped in a resource."""
        value, form = self.terms("rdf:value xl:literalForm")
        found = defaultdict(list)
        for term in self.terms(properties):
            statements = [*self._graph.subject_objects(term), *self._graph.subject_objects(term / (value | form))]
            for subject, literal in sorted(statements, key=lambda statement: str(statement[1])):
                if isinstance(literal, self.rdflib.Literal) and (text := clean(str(literal))):
                    found[subject].append(((literal.language or "").lower(), text))
        return found


def read_rdf(text: str, wanted_language: str | None) -> Draft:
    """The SKOS concepts, or else the OWL classes. A thesaurus may declare classes too, as the types of its concepts."""
    graph = _Graph(text)
    labels = graph.texts("rdfs:label") | graph.texts("skos:prefLabel xl:prefLabel")
    links = graph.pairs(_BROADER) | {pair[::-1] for pair in graph.pairs(_BROADER.replace("broader", "narrower"))}
    concepts = graph.having("rdf:type", "skos:Concept") | {end for link in links for end in link if end in labels}
    concepts -= graph.having("rdf:type", "skos:ConceptScheme")
    if not concepts:
        concepts, links = _classes(graph)
        for class_ in concepts - labels.keys():  # Many ontologies name a class only by the end of its URI.
            labels[class_] = [("", re.split(r"[#/:]", class_.rstrip("#/"))[-1].replace("_", " "))]
    retired = {concept for concept, value in graph.pairs("owl:deprecated") if str(value) in ("true", "1")}
    retired |= graph.having("rdf:type", "owl:DeprecatedClass")
    retired |= graph.having("rdfs:subClassOf", "owl:DeprecatedClass oio:ObsoleteClass")
    if concepts <= retired:
        raise HidecError("it holds no skos:Concept and no owl:Class. Export the vocabulary as SKOS, OWL or OBO.")

    draft = Draft("This is a SKOS or OWL vocabulary.")
    language = _choose_language(draft, [labels[concept] for concept in concepts - retired], wanted_language)
    descriptions, synonyms, notations = map(graph.texts, (_DESCRIPTIONS, _SYNONYMS, "skos:notation oio:id"))
    untranslated = []
    for concept in sorted(concepts - retired, key=str):
        codes = [code for _, code in notations[concept]]
        names = _in_language(labels[concept], language)
        if not names:
            untranslated.append(_id_of(concept))
            names = _in_language(labels[concept], "en") + [name for _, name in labels[concept]] + codes
        node = draft.add(_id_of(concept), next(iter(names), ""))
        description = next(iter(_in_language(descriptions[concept], language)), "")
        draft.describe(node, description, codes, _in_language(synonyms[concept], language))
    absent = {_id_of(child) for child, _ in links if child not in concepts}
    draft.note(f"Concepts without a label in {language!r} are named in another language or by code", untranslated)
    draft.note("Deprecated concepts are left out, and their children move up", sorted(map(_id_of, concepts & retired)))
    draft.note("Narrower concepts that the file does not describe are left out", sorted(absent))
    kept = [(_id_of(parent), _id_of(child)) for child, parent in _bypass(links, retired) if child in concepts]
    draft.link_ids(sorted(kept))
    in_use = [labels[concept] for concept in sorted(concepts - retired, key=str)]
    tags = sorted({_without_region(tag) for texts in in_use for tag, _ in texts if tag})
    if len(tags) > 1:
        translations = {tag: tuple(next(iter(_in_language(texts, tag)), "") for texts in in_use) for tag in tags}
        draft.taxonomy.translations = translations
    return draft


def _classes(graph: _Graph) -> tuple[set[Any], _Links]:
    """Restrictions and other classes without a URI are no nodes, and nothing is inferred from them."""

    def is_named(class_: Any) -> bool:
        return isinstance(class_, graph.rdflib.URIRef) and not is_built_in(str(class_))

    links = {link for link in graph.pairs("rdfs:subClassOf") if all(map(is_named, link))}
    return {*filter(is_named, graph.having("rdf:type", "owl:Class rdfs:Class")), *(child for child, _ in links)}, links


def _id_of(resource: Any) -> str:
    """A URI that the file gives as relative stays so."""
    return str(resource).removeprefix(_BASE) or _BASE


def _bypass(links: _Links, retired: set[Any]) -> _Links:
    """The links, with the children of a retired concept moved up to its nearest ancestors in use."""
    parents_of = defaultdict(list)
    for child, parent in links:
        parents_of[child].append(parent)
    seen: _Links = set()
    new = links
    while new:
        seen |= new
        new = {(child, above) for child, parent in new if parent in retired for above in parents_of[parent]} - seen
    return {link for link in seen if retired.isdisjoint(link)}


def _choose_language(draft: Draft, labels: list[_Texts], wanted: str | None) -> str:
    """The `wanted` language, or else the commonest. English wins if it is at least half as common."""
    counts = Counter(tag for texts in labels for tag in {_without_region(tag) for tag, _ in texts if tag})
    listed = some(sorted(counts), 30)
    if wanted:
        wanted = wanted.lower().replace("_", "-")
        if counts and _without_region(wanted) not in counts:
            raise HidecError(f"no concept has a label in {wanted!r}. Give --language one of {listed}.")
        return wanted
    commonest = max(sorted(counts), key=counts.__getitem__, default="en")
    chosen = "en" if counts["en"] * 2 >= counts[commonest] else commonest
    if len(counts) > 1:
        draft.notes.append(f"It has labels in {listed}; those in {chosen} are used. Choose others with --language.")
    return chosen


def _in_language(texts: _Texts, language: str) -> list[str]:
    """The texts with this very tag, then those of another region, then those with no tag."""
    fitting = [(tag, text) for tag, text in texts if _without_region(tag) in (_without_region(language), "")]
    return [text for _, text in sorted(fitting, key=lambda pair: (pair[0] != language, not pair[0]))]


def _without_region(tag: str) -> str:
    return tag.partition("-")[0]
