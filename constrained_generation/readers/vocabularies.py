"""Makes a taxonomy of an RDF vocabulary, in one of its languages."""

from collections import Counter, defaultdict

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import some, warn
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.nodes import Nodes
from constrained_generation.readers.owl import owl_vocabulary
from constrained_generation.readers.rdf import Concept, Graph, Link, Literal, Vocabulary, id_of
from constrained_generation.readers.skos import skos_vocabulary


def read_rdf(text: str, language: str | None) -> Taxonomy:
    """The SKOS concepts, or else the OWL classes. A thesaurus may declare classes too, as the types of its concepts."""
    graph = Graph(text)
    vocabulary = skos_vocabulary(graph)
    if not vocabulary.concepts:
        vocabulary = owl_vocabulary(graph)
    concepts = sorted(vocabulary.concepts - vocabulary.deprecated, key=str)
    if not concepts:
        raise HidecError("it holds no skos:Concept and no owl:Class. Export the vocabulary as SKOS, OWL or OBO.")
    language = _choose_language([vocabulary.labels[concept] for concept in concepts], language)
    nodes = Nodes()
    _add_concepts(nodes, concepts, vocabulary, language)
    _link_concepts(nodes, vocabulary)
    return nodes.build()


def _add_concepts(nodes: Nodes, concepts: list[Concept], vocabulary: Vocabulary, language: str) -> None:
    untranslated = []
    for concept in concepts:
        labels = vocabulary.labels[concept]
        codes = [notation.text for notation in vocabulary.notations[concept]]
        names = _in_language(labels, language)
        if not names:
            untranslated.append(id_of(concept))
            english_first = sorted(labels, key=lambda label: label.language != "en")
            names = [label.text for label in english_first] + codes
        descriptions = _in_language(vocabulary.descriptions[concept], language)
        synonyms = _in_language(vocabulary.synonyms[concept], language)
        node = nodes.add(id_of(concept), names[0] if names else "")
        nodes.describe(node, descriptions[0] if descriptions else "", codes, synonyms)
    if untranslated:
        warn(
            f"Concepts without a label in {language!r} are named in another language or by code: {some(untranslated)}."
        )


def _link_concepts(nodes: Nodes, vocabulary: Vocabulary) -> None:
    if vocabulary.deprecated:
        deprecated = sorted(map(id_of, vocabulary.deprecated))
        warn(f"Deprecated concepts are left out, and their children move up: {some(deprecated)}.")
    absent = {id_of(child) for _, child in vocabulary.links if child not in vocabulary.concepts}
    if absent:
        warn(f"Narrower concepts that the file does not describe are left out: {some(sorted(absent))}.")
    links = _bypass(vocabulary.links, vocabulary.deprecated)
    id_links = [(id_of(parent), id_of(child)) for parent, child in links if id_of(child) in nodes.numbers]
    nodes.link_ids(sorted(id_links))


def _bypass(links: set[Link], deprecated: set[Concept]) -> set[Link]:
    """The links, with the children of a deprecated concept moved up to its nearest ancestors in use."""
    parents_of = defaultdict(list)
    for parent, child in links:
        parents_of[child].append(parent)
    seen = set()
    waiting = [(parent, child) for parent, child in links if child not in deprecated]
    while waiting:
        link = waiting.pop()
        if link in seen:
            continue
        seen.add(link)
        parent, child = link
        if parent in deprecated:
            waiting += [(grandparent, child) for grandparent in parents_of[parent]]
    return {(parent, child) for parent, child in seen if parent not in deprecated}


def _choose_language(labels_of_concepts: list[list[Literal]], wanted: str | None) -> str:
    """The `wanted` language, or else the commonest. English wins if it is at least half as common."""
    counts: Counter[str] = Counter()
    for labels in labels_of_concepts:
        counts.update({_without_region(label.language) for label in labels} - {""})
    languages = sorted(counts)
    listed = some(languages, 30)
    if wanted:
        wanted = wanted.lower().replace("_", "-")
        if languages and _without_region(wanted) not in languages:
            raise HidecError(f"no concept has a label in {wanted!r}. Give --language one of {listed}.")
        return wanted
    commonest = max(languages, key=counts.__getitem__, default="en")
    chosen = "en" if counts["en"] * 2 >= counts[commonest] else commonest
    if len(languages) > 1:
        warn(f"The taxonomy has labels in {listed}; those in {chosen} are used. Choose others with --language.")
    return chosen


def _in_language(literals: list[Literal], language: str) -> list[str]:
    """The texts with this very tag, then those of another region, then those with no tag."""
    accepted = (_without_region(language), "")
    fitting = [literal for literal in literals if _without_region(literal.language) in accepted]
    fitting.sort(key=lambda literal: (literal.language != language, not literal.language))
    return [literal.text for literal in fitting]


def _without_region(tag: str) -> str:
    language, _, _ = tag.partition("-")
    return language
