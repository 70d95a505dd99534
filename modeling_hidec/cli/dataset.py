"""Show how a labelled table is read. With --output, write it as a data set with a card, ready for `hidec push`."""

import argparse
from typing import Any

from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.cli.taxonomy_flags import add_taxonomy_flags, take_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.storage.card_options import CardOptions

EXAMPLE = "hidec dataset train.csv --test test.csv --output ticket-data"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="TRAIN", help="a table of texts and labels")
    parser.add_argument("--output", metavar="DIR", help="a new folder; without it nothing is written")
    parser.add_argument("--validation", metavar="FILE", help="a table for the validation split")
    parser.add_argument("--test", metavar="FILE", help="a table for the test split")
    parser.add_argument("--taxonomy", metavar="FILE", help="default: the tree that the labels spell")
    add_options(parser, "reading (all detected by default)", ReadOptions)
    add_taxonomy_flags(parser)
    add_options(parser, "the card", CardOptions)


def run(output: str | None, **arguments: Any) -> None:
    from modeling_hidec.tasks.data_set import export_dataset, preview_dataset

    arguments["taxonomy"] = take_taxonomy(arguments)
    if output is None:
        print(preview_dataset(**arguments))
    else:
        export_dataset(output=output, **arguments)
