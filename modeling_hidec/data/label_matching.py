"""Reads written labels against a taxonomy, which settles what their separators and lists mean."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.separators import PATH_SEPARATORS, split_at
from modeling_hidec.data.label_cells import LABEL_SEPARATORS, labels_in, split_labels
from modeling_hidec.data.options import ReadOptions

_MOST_PIECES = 8

Matches = list[tuple[Label, list[int]]]
"""Each label of a row, with the nodes that it fits."""


class Matcher:
    def __init__(self, taxonomy: Taxonomy, options: ReadOptions) -> None:
        self.taxonomy, self.options, self._lookup = taxonomy, options, Lookup(taxonomy)
        self._texts: dict[str, Matches] = {}

    def lists_are_paths(self, rows: Sequence[Sequence[Label]]) -> bool:
        """Whether `["A", "B"]` is B below A. It is if the options say so, or if nearly every such list is a chain."""
        if self.options.label_lists:
            return self.options.label_lists == "path"
        lists = {names for row in rows if len(names := name_list(row)) > 1}
        return bool(lists) and sum(bool(self._lookup.matches(names)) for names in lists) >= 0.9 * len(lists)

    def match(self, labels: Sequence[Label], lists_are_paths: bool = False) -> Matches:
        names = name_list(labels)
        if lists_are_paths and len(names) > 1 and (self.options.label_lists or self._lookup.matches(names)):
            labels = [names]
        found: Matches = []
        for label in labels:
            found += self._read(label) if isinstance(label, str) else [(label, self._lookup.matches(label))]
        return self._narrow(found) if len(found) > 1 and any(len(nodes) > 1 for _, nodes in found) else found

    def settle(self, matches: Matches) -> list[int]:
        """The nodes, or an error that lists the candidates for the first label that has none or several."""
        return [nodes[0] if len(nodes) == 1 else self._lookup.find(label) for label, nodes in matches]

    def nodes(self, cell: Any) -> list[list[int]]:
        """For each label in a cell of any column, the nodes that it fits."""
        try:
            return [nodes for _, nodes in self.match(labels_in(cell))]
        except HidecError:
            return []

    def fits(self, cell: Any) -> bool:
        return len(str(cell)) < 2000 and bool(nodes := self.nodes(cell)) and all(nodes)

    def _read(self, text: str) -> Matches:
        """The whole text as one label, or else the one way to split it that the taxonomy bears out."""
        if text not in self._texts:
            fitting, best = [], None
            for reading in self._readings(text):
                matches = [(label, self._lookup.matches(label)) for label in reading]
                known = sum(bool(nodes) for _, nodes in matches)
                if known == len(matches):
                    fitting.append(matches)
                    if reading == [text]:
                        break
                if best is None or known > best[0]:
                    best = known, matches
            self._texts[text] = self._agree(text, fitting) if fitting else best[1] if best else []
        return self._texts[text]

    def _readings(self, text: str) -> Iterator[list[Label]]:
        between, within = self.options.label_separator, self.options.path_separator
        lists = [split_labels(text, between)] if between else [[text]]
        lists += [] if between else [self._split(text, each) for each in LABEL_SEPARATORS if each in text]
        for parts in filter(None, lists):
            if within is None:
                yield list(parts)
            for separator in [within] if within else [each for each in PATH_SEPARATORS if each in text]:
                yield [split_at(part, separator) for part in parts]

    def _split(self, text: str, separator: str) -> list[str]:
        """Names may hold the separator too, so the longest run of pieces that is a label stays together."""
        pieces, parts, start = text.split(separator), [], 0
        while start < len(pieces):
            ends = range(min(len(pieces), start + _MOST_PIECES), start + 1, -1)
            end = next((e for e in ends if self._lookup.matches(separator.join(pieces[start:e]).strip())), start + 1)
            parts.append(separator.join(pieces[start:end]).strip())
            start = end
        return [part for part in parts if part]

    def _agree(self, text: str, readings: list[Matches]) -> Matches:
        """`A|B` as a path and as two labels comes to the same only if this B is the child of A."""
        settled = [matches for matches in readings if all(len(nodes) == 1 for _, nodes in matches)]
        ends = set()
        for matches in settled:
            nodes = {nodes[0] for _, nodes in matches}
            ends.add(frozenset(nodes - set(self.taxonomy.parents_of(np.array(list(nodes)))[1].tolist())))
        if len(ends) > 1:
            raise HidecError(
                f"{text!r} can be split in more than one way. Give --path-separator and --label-separator, each a sign "
                "or none."
            )
        return (settled or readings)[0]

    def _narrow(self, found: Matches) -> Matches:
        """In a list that names ancestors too, a repeated name is a child of the node before it, or else of any."""
        listed = {nodes[0] for _, nodes in found if len(nodes) == 1}
        narrowed: Matches = []
        for label, nodes in found:
            if len(nodes) > 1:
                owners, parents = self.taxonomy.parents_of(np.array(nodes))
                before = narrowed[-1][1] if narrowed and len(narrowed[-1][1]) == 1 else []
                for above in (before, listed):
                    if len(below := {nodes[at] for at in owners[np.isin(parents, list(above))]}) == 1:
                        nodes = list(below)
                        listed |= below
                        break
            narrowed.append((label, nodes))
        return narrowed


def name_list(labels: Sequence[Label]) -> tuple[str, ...]:
    """The labels, if all are bare texts, so that together they could be one path."""
    names = tuple(label for label in labels if isinstance(label, str) and " > " not in label)
    return names if len(names) == len(labels) else ()
