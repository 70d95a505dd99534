"""SKOS vocabularies in Turtle, N-Triples or RDF/XML. Nothing that a file refers to is fetched."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any
from xml.parsers import expat

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.files.limits import MAX_ENTITY, check_limit
from constrained_generation.files.messages import some, warn
from constrained_generation.files.text import clean
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.nodes import Nodes

XML_START = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|[\w.-]+(:[\w.-]+)?\s+[\w:]+\s*=|\w+:RDF)")
_BASE = "https://base.invalid/"
"""For relative URIs, which would otherwise take in the working folder."""
_SKOS_XL = "http://www.w3.org/2008/05/skos-xl#"

Texts = list[tuple[str, str]]
"""(language, text), with an empty language where there is no tag."""


def read_skos(text: str, language: str | None) -> Taxonomy:
    rdflib = import_extra("rdflib", "skos")
    graph, skos = _parse(rdflib, text), rdflib.SKOS

    def texts(*properties: Any) -> dict[Any, Texts]:
        found: dict[Any, Texts] = defaultdict(list)
        for each in properties:
            for concept, value in sorted(graph.subject_objects(each), key=lambda pair: str(pair[1])):
                if isinstance(value, rdflib.Literal) and clean(str(value)):
                    found[concept].append(((value.language or "").lower(), clean(str(value))))
        return found

    def extended(name: str) -> Any:
        return rdflib.URIRef(_SKOS_XL + name) / rdflib.URIRef(_SKOS_XL + "literalForm")

    links = {(above, below) for below, above in graph.subject_objects(skos.broader)}
    links |= set(graph.subject_objects(skos.narrower))
    labels = texts(skos.prefLabel, extended("prefLabel"))
    labels = texts(rdflib.RDFS.label) | labels
    concepts = set(graph.subjects(rdflib.RDF.type, skos.Concept)) | {
        end for link in links for end in link if end in labels
    }
    concepts -= set(graph.subjects(rdflib.RDF.type, skos.ConceptScheme))
    retired = {c for c, value in graph.subject_objects(rdflib.OWL.deprecated) if str(value) in ("true", "1")} & concepts
    if not concepts - retired:
        raise HidecError("it holds no skos:Concept. Export the vocabulary as SKOS or OBO.")

    language = _choose_language([labels.get(concept, []) for concept in concepts - retired], language)
    notes = texts(skos.definition, skos.scopeNote, rdflib.DCTERMS.description)
    others, notations = texts(skos.altLabel, skos.hiddenLabel, extended("altLabel")), texts(skos.notation)
    nodes, foreign = Nodes(), []
    for concept in sorted(concepts - retired, key=str):
        codes = [code for _, code in notations[concept]]
        names = _in_language(labels.get(concept, []), language)
        if not names:
            foreign.append(_id(concept))
            names = [name for _, name in sorted(labels.get(concept, []), key=lambda label: label[0] != "en")] + codes
        node = nodes.add(_id(concept), next(iter(names), ""))
        description = next(iter(_in_language(notes[concept], language)), "")
        nodes.describe(node, description, codes, _in_language(others[concept], language))
    if foreign:
        warn(f"Concepts without a label in {language!r} are named in another language or by code: {some(foreign)}.")
    if retired:
        warn(f"Deprecated concepts are left out, and their children move up: {some(sorted(map(_id, retired)))}.")
    if absent := {_id(below) for _, below in links if below not in concepts}:
        warn(f"Narrower concepts that the file does not describe are left out: {some(sorted(absent))}.")
    links = _bypass(links, retired)
    nodes.link_ids(sorted((_id(above), _id(below)) for above, below in links if _id(below) in nodes.numbers))
    return nodes.build()


def _bypass(links: set[tuple[Any, Any]], retired: set[Any]) -> set[tuple[Any, Any]]:
    """The children of a retired concept move up to its nearest ancestors in use."""
    parents = defaultdict(list)
    for above, below in links:
        parents[below].append(above)
    kept, waiting = set(), [link for link in links if link[1] not in retired]
    while waiting:
        above, below = link = waiting.pop()
        if link not in kept:
            kept.add(link)
            waiting += [(higher, below) for higher in parents[above]] if above in retired else []
    return {link for link in kept if link[0] not in retired}


def _id(concept: Any) -> str:
    return str(concept).removeprefix(_BASE) or _BASE


def _parse(rdflib: Any, text: str) -> Any:
    is_xml = XML_START.match(text)
    if is_xml:
        text = re.sub(r"^\s*<\?xml[^>]*>", "", text)  # It is decoded by now, whatever encoding it declares.
        _check_entities(text)
    try:
        return rdflib.Graph("SimpleMemory").parse(data=text, format="xml" if is_xml else "turtle", publicID=_BASE)
    except Exception as error:  # rdflib's parsers share no class of error.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise HidecError(
            f"this is not valid {'RDF/XML' if is_xml else 'Turtle'} ({cause}). Check that the file is whole."
        ) from error


def _check_entities(text: str) -> None:
    """RDF/XML often abbreviates namespaces with entities. One that is huge or names another file is refused."""
    sizes: dict[str, int] = {}

    def declare(name: str, is_parameter: bool, value: str | None, *_: Any) -> None:
        if value is None or is_parameter:
            raise HidecError(
                f"the XML entity {name!r} is not plain text, and is never loaded. Write its text in place."
            )
        used = re.findall(r"&(?!(?:amp|lt|gt|quot|apos);)([^#;&\s]+);", value)
        sizes[name] = len(value) + sum(sizes.get(other, MAX_ENTITY) for other in used)
        check_limit(sizes[name], MAX_ENTITY, f"the length of the XML entity {name!r}")

    def stop(*_: Any) -> None:
        raise StopIteration

    parser = expat.ParserCreate()
    parser.EntityDeclHandler, parser.StartElementHandler = declare, stop
    with suppress(StopIteration, expat.ExpatError):  # rdflib reports bad XML.
        parser.Parse(text, True)


def _choose_language(labels: list[Texts], wanted: str | None) -> str:
    """By default English, if half as many concepts have it as have the commonest language, and else that one."""
    counts = Counter(tag for texts in labels for tag in {tag.partition("-")[0] for tag, _ in texts} if tag)
    listed = some(sorted(counts), 30)
    if wanted:
        wanted = wanted.lower().replace("_", "-")
        if counts and wanted.partition("-")[0] not in counts:
            raise HidecError(f"no concept has a label in {wanted!r}. Give --language one of {listed}.")
        return wanted
    commonest = max(sorted(counts), key=counts.__getitem__, default="en")
    chosen = "en" if counts["en"] * 2 >= counts[commonest] else commonest
    if len(counts) > 1:
        warn(f"The taxonomy has labels in {listed}; those in {chosen} are used. Choose others with --language.")
    return chosen


def _in_language(texts: Texts, language: str) -> list[str]:
    """Those with this very tag, then those of another region, then those with no tag."""
    fitting = [pair for pair in texts if pair[0].partition("-")[0] in (language.partition("-")[0], "")]
    return [text for _, text in sorted(fitting, key=lambda pair: (pair[0] != language, not pair[0]))]
