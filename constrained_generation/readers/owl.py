"""OWL and RDFS ontologies: named classes linked by `rdfs:subClassOf`."""

import re

from constrained_generation.readers.rdf import Graph, Literal, Vocabulary

OWL_NAMESPACE = "http://www.w3.org/2002/07/owl#"
_STANDARD_NAMESPACES = (OWL_NAMESPACE, "http://www.w3.org/2000/01/rdf-schema#")
_OBO_IN_OWL = "http://www.geneontology.org/formats/oboInOwl#"
_OBO_DEFINITION = "http://purl.obolibrary.org/obo/IAO_0000115"
_SYNONYM_KINDS = ("Exact", "Narrow", "Broad", "Related")


def is_built_in(uri: str) -> bool:
    """Whether it is a class of the language itself, such as `owl:Thing`, and so no label."""
    return uri.startswith(_STANDARD_NAMESPACES) or uri in ("owl:Thing", _OBO_IN_OWL + "ObsoleteClass")


def owl_vocabulary(graph: Graph) -> Vocabulary:
    """Restrictions and other classes without a URI are no nodes, and nothing is inferred from them."""
    rdflib = graph.rdflib
    obo = rdflib.Namespace(_OBO_IN_OWL)

    def is_named(class_: object) -> bool:
        return isinstance(class_, rdflib.URIRef) and not is_built_in(str(class_))

    deprecated = graph.deprecated() | graph.of_type(rdflib.OWL.DeprecatedClass)
    links = set()
    for child, parent in graph.pairs(rdflib.RDFS.subClassOf):
        if parent in (rdflib.OWL.DeprecatedClass, obo.ObsoleteClass):
            deprecated.add(child)
        if is_named(child) and is_named(parent) and child != parent:
            links.add((parent, child))
    declared = graph.of_type(rdflib.OWL.Class) | graph.of_type(rdflib.RDFS.Class)
    classes = set(filter(is_named, declared)) | {child for _, child in links}

    labels = graph.literals(rdflib.RDFS.label) | graph.literals(rdflib.SKOS.prefLabel)
    for class_ in classes - labels.keys():  # Many ontologies name a class only by the end of its URI.
        local_name = re.split(r"[#/:]", str(class_).rstrip("#/"))[-1]
        labels[class_] = [Literal("", local_name.replace("_", " "))]
    return Vocabulary(
        concepts=classes,
        deprecated=classes & deprecated,
        links=links,
        labels=labels,
        synonyms=graph.literals(rdflib.SKOS.altLabel, *(obo[f"has{kind}Synonym"] for kind in _SYNONYM_KINDS)),
        descriptions=graph.literals(rdflib.URIRef(_OBO_DEFINITION), rdflib.SKOS.definition, rdflib.RDFS.comment),
        notations=graph.literals(rdflib.SKOS.notation, obo.id),
    )
