"""Train a model on labelled texts. Repeat the command to resume a run that was killed."""

import argparse
from typing import Any

from modeling_hidec.cli.arguments import add_known_arguments, quieten_libraries
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.cli.taxonomy_flags import add_taxonomy_flags, take_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.publishing.options import HubOptions
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.training.settings import RunOptions, Settings

EXAMPLE = "hidec train tickets.csv --text-column message --label-column topic --output model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="TRAIN", nargs="+", help="tables of texts and labels, or a Hub data set's name")
    parser.add_argument("--output", metavar="DIR", required=True, help="the checkpoint's folder")
    parser.add_argument("--validation", metavar="FILE", help="default: a tenth of the rows, or folds of small data")
    parser.add_argument("--taxonomy", metavar="FILE", help="default: the tree that the labels spell")
    parser.add_argument("--teacher", metavar="MODEL", help="also train on this model's answers for --unlabelled")
    parser.add_argument("--unlabelled", metavar="FILE", help="texts for the --teacher to label")
    add_known_arguments(parser)
    add_options(parser, "reading (all detected by default)", ReadOptions)
    add_taxonomy_flags(parser)
    add_options(parser, "training (defaults come from the recipe)", Settings)
    add_options(parser, "the run", RunOptions)
    add_options(parser, "the Hub, with --push-to-hub", HubOptions)
    add_options(parser, "the card", CardOptions)


def run(data: list[str], **arguments: Any) -> None:
    arguments["taxonomy"] = take_taxonomy(arguments)

    import torch.distributed

    from modeling_hidec.training.run import train

    quieten_libraries()
    train(data[0] if len(data) == 1 else data, **arguments)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
