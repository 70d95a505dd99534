"""The old categories, with the texts that show what belongs in each."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data.column_names import Role, role_of
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import KeepingCells, ReadOptions, TextOptions
from modeling_hidec.data.rows import cell_at, is_blank
from modeling_hidec.data.rule_files import OLD
from modeling_hidec.data.tables import Source, open_table
from modeling_hidec.progress import Progress


class Category(NamedTuple):
    cells: tuple[str, ...]
    """How a rule names it, in each column of conditions."""
    path: list[str]
    texts: list[str]
    """Its products."""
    parts: list[str]
    """The names of the categories below it."""


def read_categories(
    old: Taxonomy | Source, examples: Source | None, reading: KeepingCells, progress: Progress
) -> tuple[list[str], list[Category]]:
    """The columns of conditions, and the categories. `reading` describes the table of products."""
    if not isinstance(old, Taxonomy) and examples is None and _is_export(old, reading):
        return _of_export(old, reading, progress)
    if not isinstance(old, Taxonomy | str | os.PathLike):
        raise HidecError("With examples, give the old categories as a Taxonomy or its file.")
    taxonomy = old if isinstance(old, Taxonomy) else Taxonomy.from_file(old)
    texts: dict[int, list[str]] = defaultdict(list)
    if examples is not None:
        _, [rows] = with_taxonomy([read_examples(examples, reading, "train", taxonomy)], taxonomy, progress)
        for text, nodes in zip(rows.texts, rows.resolve(taxonomy).to_lists(), strict=True):
            for node in nodes:
                texts[node].append(text)
    parts: dict[int, list[str]] = defaultdict(list)
    for leaf in taxonomy.is_leaf[:-1].nonzero()[0].tolist():
        for node in taxonomy.route(leaf)[:-1]:
            parts[node].append(named(taxonomy.path(leaf)))

    # The user's rows may name a category in any of these ways, and `--rules` takes the column that fits them.
    paths = [join_path(taxonomy.path(node)) for node in range(len(taxonomy))]
    spellings = {OLD: paths}
    others = {"id": taxonomy.ids, "code": [next(iter(own), "-") for own in taxonomy.codes], "name": taxonomy.names}
    for kind, cells in others.items():
        if set(cells) != {"-"} and list(cells) not in spellings.values():
            spellings[f"{OLD}_{kind}"] = list(cells)
    by_node = enumerate(zip(*spellings.values(), strict=True))
    return list(spellings), [Category(cells, taxonomy.path(node), texts[node], parts[node]) for node, cells in by_node]


def named(path: list[str]) -> str:
    """A name with its parent's, without which "Accessories" says nothing."""
    return ", ".join(dict.fromkeys(reversed(path[-2:])))


def _is_export(source: Source, reading: ReadOptions) -> bool:
    """A shop's own format, or a table with texts in which categories repeat. A taxonomy has each once."""
    if reading.label_column or reading.text_column or not isinstance(source, str | os.PathLike):
        return True
    options = TextOptions(**{name: getattr(reading, name) for name in vars(TextOptions())})
    with suppress(HidecError), open_table(source, options, "train") as table:
        roles = {
            column: Role.TITLE if column in table.with_keys("product") else role_of(column) for column in table.columns
        }
        labels = [column for column, role in roles.items() if role in (Role.LABEL, Role.TAGS, Role.KIND)]
        has_texts = Role.TITLE in roles.values() or Role.BODY in roles.values()
        distinct = {tuple(str(row.get(column)) for column in labels) for _, row in table.sample}
        has_parents = any("parent" in column.lower() for column in table.columns)
        is_plain = has_texts and labels and len(distinct) < len(table.sample) and not has_parents
        return bool(table.layout.text_columns or is_plain)
    return False


def _of_export(source: Source, reading: KeepingCells, progress: Progress) -> tuple[list[str], list[Category]]:
    """A category is a cell as the export writes it, so that its rule matches that."""
    rows = read_examples(source, replace(reading, blank_labels="unlabelled"), "train")
    taxonomy, [rows] = with_taxonomy([rows], None, progress)
    columns = rows.readings[0].label_columns.columns
    categories: dict[tuple[str, ...], Category] = {}
    for text, row, nodes in zip(rows.texts, rows.cells, rows.resolve(taxonomy).to_lists(), strict=True):
        own = [cell_at(row, column) for column in columns]
        if not all(is_blank(cell) or isinstance(cell, str | int | float) for cell in own):
            raise HidecError("A rule needs a category that is written as a text. Export the products as CSV.")
        cells = tuple("" if is_blank(cell) else str(cell).strip() for cell in own)
        if nodes:
            categories.setdefault(cells, Category(cells, taxonomy.path(nodes[0]), [], [])).texts.append(text)
    return columns, list(categories.values())
