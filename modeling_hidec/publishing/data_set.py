"""Writes labelled tables and their taxonomy as a folder that the Hub shows as a data set."""

import json
import os
from dataclasses import asdict
from typing import Any

import pyarrow
from pyarrow import parquet

from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import take
from hub_cards.uploading import CARD
from modeling_hidec.checkpoint.card_options import CardOptions
from modeling_hidec.checkpoint.records import DATA_FILE, RECORD_VERSION, data_set_card
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.tables import Source
from modeling_hidec.outputs.folders import OutputFolder
from modeling_hidec.progress import Progress

TEXTS = pyarrow.list_(pyarrow.string())
SCHEMA = pyarrow.schema({"text": pyarrow.string(), "labels": TEXTS, "paths": pyarrow.list_(TEXTS)})


def export_dataset(
    data: Source,
    output: str | os.PathLike[str],
    *,
    validation: Source | None = None,
    test: Source | None = None,
    taxonomy: Taxonomy | str | os.PathLike[str] | None = None,
    **options: Any,
) -> None:
    """Write each split as Parquet, with the taxonomy and a card. `options` are the flags of `hidec dataset`."""
    card, reading = take(CardOptions, options), take(ReadOptions, options, last=True)
    sources = {name: s for name, s in {"train": data, "validation": validation, "test": test}.items() if s is not None}
    with OutputFolder(output) as target, target.writing() as folder:
        given = Taxonomy.from_file(taxonomy) if isinstance(taxonomy, str | os.PathLike) else taxonomy
        parts = [read_examples(source, reading, name, given) for name, source in sources.items()]
        tree, parts = with_taxonomy(parts, given, Progress())
        splits = {}
        for name, part in zip(sources, parts, strict=True):
            rows = part.resolve(tree).to_lists()
            ids, paths = [[tree.ids[n] for n in row] for row in rows], [[tree.path(n) for n in row] for row in rows]
            parquet.write_table(pyarrow.table([part.texts, ids, paths], schema=SCHEMA), folder / f"{name}.parquet")
            splits[name] = {"rows": len(rows), "labels": sum(map(len, rows)), "unlabelled": rows.count([])}
        tree.save(folder / "taxonomy.json")
        record = {"format_version": RECORD_VERSION, "splits": splits, "card": asdict(card)}
        (folder / DATA_FILE).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        (folder / CARD).write_text(data_set_card(folder), "utf-8", "replace")
