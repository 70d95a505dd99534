"""Reads written labels against a taxonomy, which settles what their separators and lists mean."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.files.numbers import value_of
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.separators import PATH_SEPARATORS, split_at
from modeling_hidec.data.label_cells import (
    ESCAPED_COMMA,
    LABEL_SEPARATORS,
    OneLabel,
    are_separate,
    distinct_name_lists,
    labels_in,
    name_list,
    split_labels,
)
from modeling_hidec.data.lost_zeros import padded_codes
from modeling_hidec.data.options import ReadOptions

_MOST_PIECES = 8
"""A label that holds the label separator is sought in up to this many pieces of a split cell."""
_LONGEST_CELL = 2000
"""When columns are detected, a cell of this length is taken as a text without looking it up."""

Matches = list[tuple[Label, list[int]]]
"""Each label of a row, with the nodes that it fits."""


def is_settled(matches: Matches) -> bool:
    """Whether each label fits exactly one node."""
    return all(len(nodes) == 1 for _, nodes in matches)


class Matcher:
    def __init__(self, taxonomy: Taxonomy, options: ReadOptions) -> None:
        self.taxonomy = taxonomy
        self._options = options
        self._lookup = Lookup(taxonomy)
        self._matches_by_text: dict[str, Matches] = {}

    def lists_are_paths(self, rows: Sequence[Sequence[Label]]) -> bool:
        """Whether `["A", "B"]` is B below A: by the options, or because nearly every such list is a path."""
        if self._options.label_lists:
            return self._options.label_lists == "path"
        lists = distinct_name_lists(rows)
        paths = [names for names in lists if self._lookup.matches(names)]
        return bool(lists) and len(paths) >= 0.9 * len(lists)

    def match(self, labels: Sequence[Label], lists_are_paths: bool = False) -> Matches:
        """Look up one row's labels. A text may turn out to hold several."""
        if lists_are_paths:
            names = name_list(labels)
            is_path = self._options.label_lists or (not are_separate(names) and self._lookup.matches(names))
            if len(names) > 1 and is_path:
                labels = [names]
        matches: Matches = []
        for label in labels:
            if not isinstance(label, str):
                matches.append((label, self._lookup.matches(label)))
                continue
            if label not in self._matches_by_text:
                self._matches_by_text[label] = self._match_text(label)
            matches += self._matches_by_text[label]
        if len(matches) > 1 and any(len(nodes) > 1 for _, nodes in matches):
            return self._narrow_by_parents(matches)
        return matches

    def settle(self, matches: Matches) -> list[int]:
        """Each label's node. A label that fits none or several raises an error that lists candidates."""
        return [nodes[0] if len(nodes) == 1 else self._lookup.find(label) for label, nodes in matches]

    def nodes(self, cell: Any) -> list[list[int]]:
        """For each label in a cell of any column, the nodes that it fits."""
        try:
            return [nodes for _, nodes in self.match(labels_in(cell))]
        except HidecError:
            return []

    def fits(self, cell: Any) -> bool:
        """Whether the cell holds labels, all of which are in the taxonomy."""
        if len(str(cell)) >= _LONGEST_CELL:
            return False
        nodes = self.nodes(cell)
        return bool(nodes) and all(nodes)

    def _match_text(self, text: str) -> Matches:
        """The whole text as one label, or else the one way to split it whose labels are all known.

        A number may be a code that lost its zeros. If nothing fits, the way with the most known labels is given,
        for the error message.
        """
        complete = []
        incomplete = []
        for labels in self._readings(text):
            matches = [(label, self._lookup.matches(label)) for label in labels]
            if _count_known(matches) < len(matches):
                incomplete.append(matches)
                continue
            complete.append(matches)
            if labels == [text]:
                break
        if complete:
            return self._only_meaning(text, complete)
        if (value := value_of(text)) is not None and not self._options.exact_codes and value in self._padded_codes:
            return [(text, sorted({node for _, node in self._padded_codes[value]}))]
        return max(incomplete, key=_count_known, default=[])

    @cached_property
    def _padded_codes(self) -> dict[Decimal | None, list[tuple[str, int]]]:
        return padded_codes(self.taxonomy)

    def _readings(self, text: str) -> Iterator[list[Label]]:
        """Each way to split the text into labels, and those into names. The least split comes first."""
        given = self._options.path_separator
        path_separators = [given] if given else [sign for sign in PATH_SEPARATORS if sign in text]
        for labels in self._label_lists(text):
            if not labels:
                continue
            if given is None:
                yield list(labels)
            for separator in path_separators:
                yield [split_at(label, separator) for label in labels]

    def _label_lists(self, text: str) -> Iterator[list[str]]:
        if isinstance(text, OneLabel):
            yield [text]
            return
        if self._options.label_separator:
            yield split_labels(text, self._options.label_separator)
            return
        yield [text]
        if ESCAPED_COMMA in text:
            yield split_labels(text, ",")
            return
        for separator in LABEL_SEPARATORS:
            if separator in text:
                yield self._split_between_labels(text, separator)

    def _split_between_labels(self, text: str, separator: str) -> list[str]:
        """Names may hold the separator too, so the longest run of pieces that is a label stays whole."""
        pieces = text.split(separator)
        labels = []
        start = 0
        while start < len(pieces):
            end = min(len(pieces), start + _MOST_PIECES)
            label = separator.join(pieces[start:end]).strip()
            while end > start + 1 and not self._lookup.matches(label):
                end -= 1
                label = separator.join(pieces[start:end]).strip()
            if label:
                labels.append(label)
            start = end
        return labels

    def _only_meaning(self, text: str, readings: list[Matches]) -> Matches:
        """One of the readings, which must all come to the same nodes.

        `A|B` as a path and as two labels does so only if this B is the child of A.
        """
        settled = [matches for matches in readings if is_settled(matches)]
        meanings = set(map(self._without_parents, settled))
        if len(meanings) > 1:
            raise HidecError(
                f"{text!r} can be split in more than one way. "
                "Give --path-separator and --label-separator, each a sign or none."
            )
        return settled[0] if settled else readings[0]

    def _without_parents(self, settled: Matches) -> frozenset[int]:
        """The matched nodes, less those that are the parent of another."""
        matched = frozenset(nodes[0] for _, nodes in settled)
        _, parents = self.taxonomy.parents_of(np.array(list(matched)))
        return matched.difference(parents.tolist())

    def _narrow_by_parents(self, matches: Matches) -> Matches:
        """Settle the names that fit several nodes, in a row that lists their ancestors too.

        Such a name means the child of the label before it, or else of any label in the row.
        """
        settled_nodes = {nodes[0] for _, nodes in matches if len(nodes) == 1}
        narrowed: Matches = []
        previous: list[int] = []
        for label, nodes in matches:
            if len(nodes) > 1:
                child = self._only_child(nodes, previous) or self._only_child(nodes, settled_nodes)
                settled_nodes.update(child)
                nodes = child or nodes
            narrowed.append((label, nodes))
            previous = nodes if len(nodes) == 1 else []
        return narrowed

    def _only_child(self, nodes: list[int], wanted_parents: Collection[int]) -> list[int]:
        """The one of `nodes` that has a wanted parent, in a list. Empty if none or several have."""
        owners, parents = self.taxonomy.parents_of(np.array(nodes))
        is_wanted = np.isin(parents, list(wanted_parents))
        children = {nodes[owner] for owner in owners[is_wanted]}
        return list(children) if len(children) == 1 else []


def _count_known(matches: Matches) -> int:
    """The number of labels that fit any node."""
    return sum(1 for _, nodes in matches if nodes)
