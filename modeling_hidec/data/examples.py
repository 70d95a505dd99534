"""Texts and their labels, from rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.lookup import Label, Lookup
from constrained_generation.path_text import split_path
from constrained_generation.taxonomy import Taxonomy

from ..node_sets import NodeSets
from .options import ReadOptions
from .tables import Source, read_rows


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    labels: list[list[Label]]
    places: list[str]
    """Where each row stands, such as `train.csv, line 7`."""

    def resolve(self, taxonomy: Taxonomy) -> NodeSets:
        """Each row's nodes, without those that another of them implies."""
        lookup, nodes = Lookup(taxonomy), []
        for place, labels in zip(self.places, self.labels, strict=True):
            try:
                nodes.append([lookup.find(label) for label in labels])
            except HidecError as error:
                raise HidecError(f"{place}: {error}") from None
        return NodeSets.from_lists(nodes).deepest(taxonomy)


def read_examples(source: Source, options: ReadOptions, split: str) -> Examples:
    examples = Examples([], [], [])
    for place, row in read_rows(source, options, split):
        column = options.label_column or ("label" if "label" in row and "labels" not in row else "labels")
        examples.texts.append(_text(place, row, options))
        examples.labels.append(_labels(place, _cell(place, row, column, "--label-column")))
        examples.places.append(place)
    if not examples.texts:
        raise HidecError(f"{source if isinstance(source, str) else 'The data'} has no rows.")
    return examples


def read_texts(source: Source, options: ReadOptions) -> Iterator[str]:
    return (_text(place, row, options) for place, row in read_rows(source, options, "test"))


def infer_taxonomy(*parts: Examples) -> Taxonomy:
    """The tree that the labels spell, in an order that does not depend on the rows'."""
    paths = set()
    for part in parts:
        for place, labels in zip(part.places, part.labels, strict=True):
            for label in labels:
                path = tuple(split_path(label) if isinstance(label, str) else label)
                if not all(path):
                    raise HidecError(f"{place}: the label {label!r} has an empty name. Write it as 'A > B > C'.")
                paths.add(path)
    if not paths:
        raise HidecError("No row has a label, so there is nothing to learn.")
    return Taxonomy.from_paths(sorted(paths))


def _cell(place: str, row: Mapping[str, Any], column: str, flag: str) -> Any:
    if column not in row:
        raise HidecError(f"{place}: there is no column {column!r}, only {list(row)}. Name the right one with {flag}.")
    return row[column]


def _text(place: str, row: Mapping[str, Any], options: ReadOptions) -> str:
    text = _cell(place, row, options.text_column, "--text-column")
    if not isinstance(text, str | None):
        raise HidecError(f"{place}: {options.text_column!r} should hold a text, but holds {text!r:.60}.")
    return text or ""


def _labels(place: str, cell: Any) -> list[Label]:
    """A cell is empty, one label, or a list of labels. A label is a text or a list of names."""

    def name(value: Any) -> str:
        if not isinstance(value, str | int) or isinstance(value, bool):
            raise HidecError(f"{place}: a label should be a text or a list of names, not {value!r:.60}.")
        return str(value).strip()

    items = cell if isinstance(cell, list | tuple) else [] if cell is None else [cell]
    labels = [[name(part) for part in item] if isinstance(item, list | tuple) else name(item) for item in items]
    return [label for label in labels if label]
