"""SKOS vocabularies: concepts linked by `broader` and `narrower`, or by their kinds in ISO 25964."""

from constrained_generation.readers.rdf import Graph, Vocabulary

_SKOS_XL = "http://www.w3.org/2008/05/skos-xl#"
_ISO_25964 = "http://purl.org/iso25964/skos-thes#"
_LINK_KINDS = ("Generic", "Partitive", "Instantial")


def skos_vocabulary(graph: Graph) -> Vocabulary:
    rdflib = graph.rdflib
    skos = rdflib.SKOS
    skos_xl = rdflib.Namespace(_SKOS_XL)
    iso = rdflib.Namespace(_ISO_25964)

    # A concept without a preferred label has its `rdfs:label`.
    preferred = graph.literals(skos.prefLabel, skos_xl.prefLabel / skos_xl.literalForm)
    labels = graph.literals(rdflib.RDFS.label) | preferred

    links = graph.pairs(skos.narrower, *(iso[f"narrower{kind}"] for kind in _LINK_KINDS))
    for child, parent in graph.pairs(skos.broader, *(iso[f"broader{kind}"] for kind in _LINK_KINDS)):
        links.add((parent, child))

    # Whatever has a link and a label is a concept too, even if its type is not given.
    concepts = graph.of_type(skos.Concept)
    concepts |= {end for link in links for end in link if end in labels}
    concepts -= graph.of_type(skos.ConceptScheme)

    # A note is a text, or a resource that has the text as its `rdf:value`.
    notes = []
    for note in (skos.definition, skos.scopeNote, rdflib.DCTERMS.description):
        notes += [note, note / rdflib.RDF.value]
    return Vocabulary(
        concepts=concepts,
        deprecated=concepts & graph.deprecated(),
        links=links,
        labels=labels,
        synonyms=graph.literals(skos.altLabel, skos.hiddenLabel, skos_xl.altLabel / skos_xl.literalForm),
        descriptions=graph.literals(*notes),
        notations=graph.literals(skos.notation),
    )
