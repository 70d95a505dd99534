"""Classify texts. Writes one JSON line per input row, in order, or the input table with added columns."""

import argparse
import sys
from typing import Any

from constrained_generation.errors import HidecError
from modeling_hidec.cli.arguments import add_model_arguments
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.data.options import LimitColumns, TextOptions
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.predict.options import BatchOptions, FallbackOptions, SimilarOptions

EXAMPLE = "hidec predict model new-tickets.csv --output answers.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "data", metavar="FILE", nargs="?", help="a table, one text a line, or a Hub data set (default: standard input)"
    )
    source.add_argument("--text", action="append", help="a text to classify; repeatable")
    parser.add_argument(
        "--output",
        metavar="FILE",
        help="JSON lines, or a table if it ends in .csv, .tsv, .xlsx or .parquet; a killed run resumes",
    )
    parser.add_argument(
        "--top-k",
        type=int,
        metavar="K",
        help="list the K likeliest labels instead of deciding, or with --automate K suggestions",
    )
    parser.add_argument("--start", metavar="LABEL", help="a category that all texts are known to belong to")
    parser.add_argument("--allow", action="append", metavar="LABEL", help="answer only in this branch; repeatable")
    parser.add_argument("--block", action="append", metavar="LABEL", help="never answer in this branch; repeatable")
    parser.add_argument("--explain", action="store_true", help="add the words that speak for each answer")
    parser.add_argument("--known", metavar="FILE", help="texts with their labels, which they get in this run")
    parser.add_argument("--rules", metavar="FILE", help="a table that fixes or narrows labels by a row's other columns")
    parser.add_argument(
        "--language", metavar="TAG", help="name the answers in this language of the taxonomy, such as de"
    )
    add_options(parser, "your own file, and unattended runs", BatchOptions)
    add_options(parser, "a second model", FallbackOptions)
    add_options(parser, "similar labelled rows", SimilarOptions)
    add_options(parser, "limits per row", LimitColumns)
    add_options(parser, "opening the model", OpenOptions)
    add_options(parser, "reading (all detected by default)", TextOptions)


def run(model: str, data: str | None, text: list[str] | None, output: str | None, quiet: bool, **options: Any) -> None:
    from modeling_hidec.tasks.predict.destination import Destination
    from modeling_hidec.tasks.predict.run import predict_table

    if not text and not data and sys.stdin.isatty():
        raise HidecError("Give a file, --text, or texts on standard input.")
    source = text or data or "-"
    predict_table(model, Destination(source, output), options, quiet)
