"""Reads written labels against a taxonomy, which settles what their separators and lists mean."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.files.numbers import Number, has_spare_zero, value_of
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.separators import PATH_SEPARATORS, split_at
from modeling_hidec.data.label_cells import (
    BARE_LIST,
    ESCAPED_COMMA,
    LABEL_SEPARATORS,
    SPACED_TAGS,
    OneLabel,
    distinct_name_lists,
    labels_in,
    name_list,
    split_labels,
)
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
        self.options = options
        self._lookup = Lookup(taxonomy)
        self._match_text = cache(self._look_up_text)

    def lists_are_paths(self, rows: Sequence[Sequence[Label]]) -> bool:
        """Whether `["A", "B"]` is B below A: by the options, or because nearly every such list is a path."""
        if self.options.label_lists:
            return self.options.label_lists == "path"
        lists = distinct_name_lists(rows)
        paths = [names for names in lists if self._lookup.matches(names)]
        return bool(lists) and len(paths) >= 0.9 * len(lists)

    def match(self, labels: Sequence[Label], lists_are_paths: bool = False) -> Matches:
        """Look up one row's labels. A text may turn out to hold several."""
        is_stated = bool(self.options.label_lists)
        names = name_list(labels, is_stated) if lists_are_paths else ()
        if len(names) > 1 and (is_stated or self._lookup.matches(names)):
            labels = [names]
        matches: Matches = []
        for label in labels:
            matches += self._match_text(label) if isinstance(label, str) else [(label, self._lookup.matches(label))]
        if len(matches) > 1 and any(len(nodes) > 1 for _, nodes in matches):
            return self._narrow_by_parents(matches)
        return matches

    def settle(self, matches: Matches) -> list[int]:
        """Each label's node. A label that fits none or several raises an error that lists candidates."""
        return [nodes[0] if len(nodes) == 1 else self._lookup.find(label) for label, nodes in matches]

    def nodes(self, cell: Any) -> list[list[int]]:
        """For each label in a cell of any column, the nodes that it fits."""
        try:
            return [nodes for _, nodes in self.match(labels_in(cell))] if len(str(cell)) < _LONGEST_CELL else []
        except HidecError:
            return []

    def fits(self, cell: Any) -> bool:
        """Whether the cell holds labels, all of which are in the taxonomy."""
        nodes = self.nodes(cell)
        return bool(nodes) and all(nodes)

    def refuse_lost_zeros(self, labels: Sequence[Label]) -> None:
        """A `Number` that fits one node as it stands, and another with a zero. Of a path, the last name is checked."""
        path_of = self.taxonomy.path
        for label in labels:
            *above, number = [label] if isinstance(label, str) else label
            for code, node in self._padded_codes.get(value_of(number), ()) if isinstance(number, Number) else ():
                matches = self._lookup.matches(label if above else number)
                if code != number and matches and node not in matches and len(above) in (0, len(path_of(node)) - 1):
                    raise HidecError(
                        f"the label {number} is {join_path(path_of(matches[0]))!r}, but it may be {code}, "
                        f"{join_path(path_of(node))!r}, since spreadsheets drop such zeros from numbers. "
                        "Save the column as text, with its zeros. If no zero was lost, give --exact-codes."
                    )

    def _look_up_text(self, text: str) -> Matches:
        """The whole text as one label, or else the one way to split it whose labels are all known.

        A number may be a code that lost its zeros. If nothing fits, the way with the most known labels is given,
        for the error message.
        """
        readings = []
        for labels in self._readings(text):
            readings.append([(label, self._lookup.matches(label)) for label in labels])
            if labels == [text] and readings[-1][0][1]:
                break
        complete = [matches for matches in readings if all(nodes for _, nodes in matches)]
        settled = list(filter(is_settled, complete))
        # `A|B` as a path and as two labels comes to the same only if this B is the child of A.
        meanings = [{nodes[0] for _, nodes in matches} for matches in settled] if settled[1:] else []
        if len({frozenset(nodes.difference(*map(self._parents, nodes))) for nodes in meanings}) > 1:
            raise HidecError(
                f"{text!r} can be split in more than one way. "
                "Give --path-separator and --label-separator, each a sign or none."
            )
        if complete:
            return (settled or complete)[0]
        if (value := value_of(text)) is not None and not self.options.exact_codes and value in self._padded_codes:
            return [(text, sorted({node for _, node in self._padded_codes[value]}))]
        return max(readings, key=lambda matches: sum(bool(nodes) for _, nodes in matches), default=[])

    def _parents(self, node: int) -> set[int]:
        _, parents = self.taxonomy.parents_of(np.array([node]))
        return set(parents.tolist())

    @cached_property
    def _padded_codes(self) -> dict[Decimal | None, list[tuple[str, int]]]:
        """For each number, the ids, codes and names that would lose a zero to become it, with their nodes."""
        padded: dict[Decimal | None, list[tuple[str, int]]] = defaultdict(list)
        for node, codes in enumerate(self.taxonomy.codes):
            for code in (self.taxonomy.ids[node], *codes, self.taxonomy.names[node]):
                if (value := value_of(code)) is not None and (has_spare_zero(code) or code.endswith(".0")):
                    padded[value].append((code, node))
        return dict(padded)

    def _readings(self, text: str) -> Iterator[list[Label]]:
        """Each way to split the text into labels, and those into names. The least split comes first."""
        given = self.options.path_separator
        path_separators = [given] if given else [sign for sign in PATH_SEPARATORS if sign in text]
        for labels in filter(None, self._label_lists(text)):
            if given is None:
                yield list(labels)
            for separator in path_separators:
                yield [split_at(label, separator) for label in labels]

    def _label_lists(self, text: str) -> list[list[str]]:
        if isinstance(text, OneLabel):
            return [[text]]
        if self.options.label_separator:
            return [split_labels(text, self.options.label_separator)]
        if ESCAPED_COMMA in text or BARE_LIST.fullmatch(text):
            return [[text], split_labels(text, ",")]
        signs = " " if SPACED_TAGS.fullmatch(text) else [sign for sign in LABEL_SEPARATORS if sign in text]
        return [[text], *(self._split_between_labels(text, sign) for sign in signs)]

    def _split_between_labels(self, text: str, separator: str) -> list[str]:
        """Names may hold the separator too, so the longest run of pieces that is a label stays whole."""
        pieces = text.split(separator)
        labels = []
        while pieces:
            runs = [separator.join(pieces[:end]).strip() for end in range(1, min(len(pieces), _MOST_PIECES) + 1)]
            last = next((at for at in range(len(runs) - 1, 0, -1) if self._lookup.matches(runs[at])), 0)
            labels.append(runs[last])
            del pieces[: last + 1]
        return list(filter(None, labels))

    def _narrow_by_parents(self, matches: Matches) -> Matches:
        """A name that fits several nodes means the child of the label before it, or else of any label in the row."""
        settled = {nodes[0] for _, nodes in matches if len(nodes) == 1}
        previous: set[int] = set()
        narrowed: Matches = []
        for label, nodes in matches:
            for parents in (previous, settled):
                children = [node for node in nodes if self._parents(node) & parents] if nodes[1:] else []
                nodes = children if len(children) == 1 else nodes
            previous = set(nodes) if len(nodes) == 1 else set()
            settled |= previous
            narrowed.append((label, nodes))
        return narrowed
