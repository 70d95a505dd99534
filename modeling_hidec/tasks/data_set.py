"""Writes labelled tables and their taxonomy as a folder that the Hub shows as a data set."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from hub_cards.authorship import CARD
from modeling_hidec.core.text import readable
from modeling_hidec.data.examples import Examples, read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.tables import Source
from modeling_hidec.manifest.parts import DATA_FILE, VERSIONS, write_json
from modeling_hidec.progress import Progress
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.storage.folders import OutputFolder
from modeling_hidec.storage.records import data_set_card

TEXTS = pyarrow.list_(pyarrow.string())
SCHEMA = pyarrow.schema({"text": pyarrow.string(), "labels": TEXTS, "paths": pyarrow.list_(TEXTS)})


@documents_options(ReadOptions, CardOptions)
def export_dataset(
    data: Source,
    output: str | os.PathLike[str],
    *,
    validation: Source | None = None,
    test: Source | None = None,
    taxonomy: Taxonomy | str | os.PathLike[str] | None = None,
    **options: Any,
) -> None:
    """Write each split as Parquet, with the taxonomy and a card."""
    card = take(CardOptions, options)
    reading = take(ReadOptions, options, last=True)
    with OutputFolder(output) as target, target.writing() as folder:
        taxonomy, splits = _read_splits(data, validation, test, taxonomy, reading, Progress())
        counts = {}
        for name, examples in splits.items():
            counts[name] = _write_split(folder / f"{name}.parquet", examples, taxonomy)
        taxonomy.save(folder / "taxonomy.json")
        record = {"format_version": VERSIONS[DATA_FILE], "splits": counts, "card": asdict(card)}
        write_json(folder / DATA_FILE, record)
        (folder / CARD).write_text(data_set_card(folder), "utf-8", "replace")


def preview_dataset(
    data: Source,
    *,
    validation: Source | None = None,
    test: Source | None = None,
    taxonomy: Taxonomy | str | os.PathLike[str] | None = None,
    **options: Any,
) -> str:
    """What `export_dataset` or a training would read, as a text to show."""
    take(CardOptions, options)
    reading = take(ReadOptions, options, last=True)
    taxonomy, splits = _read_splits(data, validation, test, taxonomy, reading, Progress(quiet=True))
    return "\n\n".join("\n".join(examples.preview(taxonomy)) for examples in splits.values())


def _read_splits(
    data: Source,
    validation: Source | None,
    test: Source | None,
    taxonomy: Taxonomy | str | os.PathLike[str] | None,
    reading: ReadOptions,
    progress: Progress,
) -> tuple[Taxonomy, dict[str, Examples]]:
    sources = {"train": data}
    if validation is not None:
        sources["validation"] = validation
    if test is not None:
        sources["test"] = test
    if isinstance(taxonomy, str | os.PathLike):
        taxonomy = Taxonomy.from_file(taxonomy)
    splits = [read_examples(source, reading, name, taxonomy) for name, source in sources.items()]
    taxonomy, splits = with_taxonomy(splits, taxonomy, progress)
    return taxonomy, dict(zip(sources, splits, strict=True))


def _write_split(file: Path, examples: Examples, taxonomy: Taxonomy) -> dict[str, int]:
    """Returns the split's counts, for the card."""
    nodes_by_row = examples.resolve(taxonomy).to_lists()
    ids = [[taxonomy.ids[node] for node in nodes] for nodes in nodes_by_row]
    paths = [[taxonomy.path(node) for node in nodes] for nodes in nodes_by_row]
    table = pyarrow.table([list(map(readable, examples.texts)), ids, paths], schema=SCHEMA)
    parquet.write_table(table, file)
    return {
        "rows": len(nodes_by_row),
        "labels": sum(len(nodes) for nodes in nodes_by_row),
        "unlabelled": nodes_by_row.count([]),
    }
