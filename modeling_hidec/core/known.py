"""Answers that a person has already given. They stand in front of the model, and change no weight.

A table holds a digest of each text, and never the text. Only numpy is needed.
"""

import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import (
    BY_CORRECTION,
    BY_MODEL,
    BY_PERSON,
    IN_DISPUTE,
    NO_PARENT,
    Paths,
    along_fixed_routes,
    join_batches,
)
from modeling_hidec.core.text import LETTERS_ONLY, Keeping, digest_of, readable

KNOWN_NAMES = "known_names"
"""The stored group with the taxonomy's names and synonyms."""
KNOWN_ROWS = "known_rows"
"""That with labelled rows and an index's entries. They go before the names."""
CORRECTIONS = "corrections"
"""That with the embeddings of the known rows that the weights have not learnt."""
CORRECTED = "corrected"
"""That with the digests of all corrections, learnt or not. They go before the user's rules."""
LEAST_SIMILARITIES = (0.75, 0.85)
"""The cosine from which a text follows a correction, if the model's own answer has a score of 0, and of 1."""

NO_LABEL = -1
UNSETTLED = -2
"""In place of a text's nodes: it belongs nowhere, or its entries disagree."""

_BEFORE_NEXT_NUMBER = re.compile(r"\d(?=[\W_]+\d)")
_PART_OF_NAME = re.compile(r"(?<=[^\W\d]) ?#(?!\w)|(?<!\S)(?:\.(?=\w)|-(?=\d))")
"""As in C#, .NET and -5."""
_OPENING_MARK = re.compile(r"[.-](?<!\S.)")
"""A much quicker search, which most texts fail."""
_NAME_MARKS = str.maketrans("#.-", "\N{MUSIC SHARP SIGN}\N{DOT OPERATOR}\N{MINUS SIGN}")
"""Symbols, which count as letters do."""
_SIGNS_ONLY = Keeping(lambda sign: sign.isdecimal() or not (sign.isspace() or LETTERS_ONLY[ord(sign)]))
"""Leaves the digits and the punctuation."""
_MARK_BITS = {mark: bit for bit, mark in enumerate(string.punctuation)}
_SENTENCE_BITS = sum(1 << _MARK_BITS[mark] for mark in ".,;:!?'\"") | -(1 << len(_MARK_BITS))
"""With all marks beyond ASCII, which are mostly quotes and dashes."""


class Key(NamedTuple):
    digest: int
    """Of the text without its case, spaces and punctuation."""
    marks: int
    """A bit for each punctuation mark that it has."""

    def as_sentence(self) -> "Key":
        """Without the marks that only punctuate a sentence."""
        return Key(self.digest, self.marks & ~_SENTENCE_BITS)


Entries = dict[Key, tuple[int, ...]]
"""Each text's nodes, in rising order."""


def key_of(text: str) -> Key | None:
    """None for a text of nothing but punctuation. Numbers stay apart, so that 1.5 is not 15."""
    folded = readable(text).casefold()
    if "#" in folded or _OPENING_MARK.search(folded):
        folded = _PART_OF_NAME.sub(lambda match: match[0].translate(_NAME_MARKS), folded)
    signs = set(folded.translate(_SIGNS_ONLY))
    if any(map(str.isdecimal, signs)):
        folded = _BEFORE_NEXT_NUMBER.sub(lambda match: f"{match[0]}|", folded)
    letters = folded.translate(LETTERS_ONLY)
    if not letters:
        return None
    bits = {1 << _MARK_BITS.get(mark, 32 + ord(mark) % 31) for mark in signs if not mark.isdecimal()}
    return Key(digest_of(letters), sum(bits))


def replaced(earlier: Entries, later: Entries) -> Entries:
    """Both together. A later entry replaces those that differ from it only in a sentence's punctuation."""
    covered = {(digest, marks & ~_SENTENCE_BITS) for digest, marks in later}
    kept = {key: nodes for key, nodes in earlier.items() if (key.digest, key.marks & ~_SENTENCE_BITS) not in covered}
    return kept | later


class KnownTable(NamedTuple):
    """`Entries` as they are stored. Each array has one item per entry and node, and they are sorted."""

    digests: Ints
    marks: Ints
    nodes: Ints

    @classmethod
    def of(cls, entries: Entries) -> Self:
        triples = sorted((*key, node) for key, nodes in entries.items() for node in nodes)
        return cls(*map(np.array, np.array(triples, np.int64).reshape(-1, 3).T))

    def spans_of(self, keys: Sequence[Key | None]) -> tuple[Ints, Ints]:
        """Where the items of each start and end, whatever their punctuation."""
        digests = np.array([key.digest if key else 0 for key in keys], np.int64)
        return self.digests.searchsorted(digests), self.digests.searchsorted(digests, "right")

    def holds(self, keys: Sequence[Key | None]) -> Bools:
        """Whether each has an entry, apart from punctuation."""
        starts, ends = self.spans_of(keys)
        return ends > starts

    def entries(self, positions: Ints | slice = slice(None)) -> Entries:
        entries: Entries = {}
        for digest, marks, node in zip(*(array[positions].tolist() for array in self), strict=True):
            key = Key(digest, marks)
            entries[key] = (*entries.get(key, ()), node)
        return entries


def find_known(tables: Sequence[KnownTable], keys: Sequence[Key | None], taxonomy: Taxonomy, one: bool) -> NodeSets:
    """Each text's known nodes: the root for "no label", and none if it is not known.

    Args:
        tables: An entry of a later one replaces that of an earlier one.
        one: The model answers with one path, so it cannot give an entry that has several.
    """
    alike: dict[int, Entries] = {}
    for table in tables:
        starts, ends = table.spans_of(keys)
        for row in (ends > starts).nonzero()[0].tolist():
            alike[row] = replaced(alike.get(row, {}), table.entries(slice(starts[row], ends[row])))

    lists: list[list[int]] = [[] for _ in keys]
    for row, entries in alike.items():
        nodes = _meant(entries, key) if (key := keys[row]) else ()
        if UNSETTLED not in nodes and not (one and len(nodes) > 1):
            lists[row] = [taxonomy.root if node == NO_LABEL else node for node in nodes]
    return NodeSets.from_lists(lists)


def _meant(entries: Entries, key: Key) -> tuple[int, ...]:
    """The `entries` differ only in punctuation. If their nodes differ too, the marks that separate them count."""
    separating = 0
    if len(set(entries.values())) > 1:
        first = next(iter(entries))
        for other in entries:
            separating |= other.marks ^ first.marks
    return next((nodes for own, nodes in entries.items() if not (own.marks ^ key.marks) & separating), ())


def with_known(paths: Paths, rule: Rule, taxonomy: Taxonomy, known: NodeSets) -> Paths:
    """The paths with the answers of `find_known` in front."""
    return _overruled(paths, rule, taxonomy, known, np.ones(paths.size), BY_PERSON)


def with_disputes(paths: Paths, rule: Rule, is_disputed: Bools) -> Paths:
    """These texts, marked in `[texts]`, are never automated, and get no answer where a least score is asked for."""
    if rule.min_score is not None or not is_disputed.any():
        return paths.of_rows(~is_disputed)
    is_marked = is_disputed[paths.rows] & (paths.parents == NO_PARENT)
    return paths._replace(sources=np.where(is_marked, IN_DISPUTE, BY_MODEL if paths.sources is None else paths.sources))


class Corrections(NamedTuple):
    """Known rows that also answer for the texts that are very like them. `KNOWN_ROWS` has their nodes."""

    digests: Ints
    marks: Ints
    embeddings: Ints
    """`[corrections, hidden]`, as `quantised` gives them."""
    centre: Ints
    """`[hidden]`: what any two texts have in common."""

    def applied(
        self, found: Sequence[Paths], rules: Sequence[Rule], taxonomy: Taxonomy, rows: KnownTable
    ) -> Iterable[Paths]:
        """`found` has one batch's paths under each rule. A text to which the model gives the same answer keeps it."""
        paths, rule = found[0], rules[0]
        assert paths.embeddings is not None
        cosines = self._directions(quantised(paths.embeddings)) @ self._directions(self.embeddings).T
        similarities = cosines.max(1).clip(max=1).astype(np.float64)
        choice = replace(rule, top_k=None, min_score=None).choose(paths, taxonomy)
        best_scores = np.zeros(paths.size)
        np.maximum.at(best_scores, choice.rows, choice.scores)
        are_alike = similarities >= np.interp(best_scores, (0, 1), LEAST_SIMILARITIES)
        keys = [
            Key(int(self.digests[nearest]), int(self.marks[nearest])) if is_alike else None
            for nearest, is_alike in zip(cosines.argmax(1), are_alike, strict=True)
        ]
        labels = find_known([rows], keys, taxonomy, rule.single_path)
        answered = choice.answered.deepest(taxonomy).to_lists()
        differs = [own != (given or [taxonomy.root]) for own, given in zip(labels.to_lists(), answered, strict=True)]
        labels = labels.where(np.array(differs)[labels.rows])
        for own, own_rule in zip(found, rules, strict=True):
            # A similarity is no probability, so it has no say where a least score is asked for.
            is_asked = own_rule.min_score is None
            yield _overruled(own, own_rule, taxonomy, labels, similarities, BY_CORRECTION) if is_asked else own

    def _directions(self, embeddings: Ints) -> Floats:
        centred = embeddings.astype(np.float32) - self.centre
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1)


def quantised(embeddings: Floats) -> Ints:
    """No embedding is longer than 1."""
    return np.round(embeddings * np.iinfo(np.int16).max).astype(np.int16)


def _overruled(paths: Paths, rule: Rule, taxonomy: Taxonomy, labels: NodeSets, scores: Floats, source: int) -> Paths:
    """The texts get those of their `labels` that the rule's limits allow, with `scores`, which is `[texts]`.

    The model's own paths stay behind them only where the rule lists labels instead of deciding.
    """
    if not len(labels.keys):
        return paths
    labels = _within_limits(labels, rule, taxonomy)
    is_given = labels.counts() > 0
    texts = is_given.nonzero()[0]
    passed = labels.with_ancestors(taxonomy).union(NodeSets(paths.size, texts, np.full(len(texts), taxonomy.root)))
    values = scores[passed.rows]
    endings = values * labels.contains(passed.rows, passed.nodes)
    given = along_fixed_routes(taxonomy, paths.size, passed.rows, passed.nodes, values, endings)
    given = given._replace(sources=np.full(len(given.rows), source))

    if rule.top_k is None:
        own = paths.of_rows(~is_given)
    else:
        own = paths._replace(endings=np.minimum(paths.endings, np.where(is_given, scores, np.inf)[paths.rows]))
    every = np.arange(paths.size)
    return join_batches(paths.size, [(every, given), (every, own)])


def _within_limits(labels: NodeSets, rule: Rule, taxonomy: Taxonomy) -> NodeSets:
    """A label below `max_depth` counts as its ancestor at that depth."""
    if not rule.has_limits:
        return labels
    limits = rule.limits(taxonomy)
    is_label = labels.nodes != taxonomy.root
    nodes = labels.nodes.copy()
    depths = np.zeros_like(nodes)
    for position in is_label.nonzero()[0].tolist():
        route = taxonomy.route(nodes[position])[: rule.max_depth]
        nodes[position] = route[-1]
        depths[position] = len(route)
    may_stop = np.where(is_label, limits.may_stop(labels.rows, nodes, depths), limits.contains(labels.rows, nodes, 0))
    return NodeSets(labels.size, labels.rows[may_stop], nodes[may_stop])
