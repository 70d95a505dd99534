"""Classify texts. Writes one JSON line per input row, in order, or the input table with added columns."""

import argparse
import sys
from contextlib import ExitStack
from itertools import tee
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError

from ..data.options import TextOptions
from ..options import take
from .arguments import add_model_arguments, add_options, quieten_libraries

DELIMITERS = {".csv": ",", ".tsv": "\t"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "data", metavar="FILE", nargs="?", help="a table, one text a line, or a Hub data set (default: standard input)"
    )
    source.add_argument("--text", action="append", help="a text to classify; repeatable")
    parser.add_argument("--output", metavar="FILE", help="JSON lines, or a table if it ends in .csv or .tsv")
    parser.add_argument("--top-k", type=int, metavar="K", help="list the K likeliest labels instead of deciding")
    parser.add_argument("--explain", action="store_true", help="add the words behind each node of an answer")
    add_options(parser, "reading (all detected by default)", TextOptions)


def run(model: str, data: str | None, text: list[str] | None, output: str | None, quiet: bool, **options: Any) -> None:
    from ..data.columns import text_columns, text_of
    from ..data.predictions import JsonLinesWriter, TableWriter
    from ..data.tables import open_table
    from ..outputs import replacing
    from ..progress import Progress

    reading, suffix = take(TextOptions, options), Path(output or "").suffix.lower()
    if suffix in (".xlsx", ".xls", ".parquet", ".gz"):
        raise HidecError(f"Cannot write a {suffix} file. End --output in .csv, .tsv or .jsonl.")
    if not text and not data and sys.stdin.isatty():
        raise HidecError("Give a file, --text, or texts on standard input.")
    with ExitStack() as stack:
        file = sys.stdout
        if output:
            draft = stack.enter_context(replacing(output))
            file = stack.enter_context(draft.open("w", encoding="utf-8", errors="replace", newline=""))
        table = stack.enter_context(open_table(text or data or "-", reading, "test"))
        columns = text_columns(table, reading)
        if len(table.columns) > 1:
            Progress(quiet).say(f"{table.name}: texts from {', '.join(map(repr, columns))}.")

        from ..loading import load  # Only now, so that a bad file or output is reported without waiting for torch.
        from ..pipeline import HierarchicalClassificationPipeline

        quieten_libraries()
        classifier = load(model)
        classify = HierarchicalClassificationPipeline(classifier, device=classifier.device)
        writer = (
            TableWriter(file, classifier.taxonomy, table, DELIMITERS[suffix], options["explain"])
            if suffix in DELIMITERS
            else JsonLinesWriter(file, classifier.taxonomy, options["explain"])
        )
        progress = Progress(quiet or (not output and sys.stdout.isatty()))
        bar = stack.enter_context(progress.bar("Predicting", None, "text"))
        records, ahead = tee(table.records())
        texts = (text_of(place, row, columns, verbatim=options["explain"]) for place, row in ahead)
        for answers, record in zip(classify(texts, **options), records, strict=True):
            writer.write(record, answers)
            bar.update()
