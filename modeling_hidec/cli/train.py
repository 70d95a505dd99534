"""Train a model on labelled texts. Repeat the command to resume a run that was killed."""

import argparse
from typing import Any

from modeling_hidec.cli.arguments import add_known_arguments
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.cli.taxonomy_flags import add_taxonomy_flags, take_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.publishing.options import HubOptions
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.training.settings import RunOptions, Settings

EXAMPLE = "hidec train tickets.csv --text-column message --label-column topic --output model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="TRAIN", nargs="+", help="tables of texts and labels, or a Hub data set's name")
    parser.add_argument("--output", metavar="DIR", required=True, help="a new folder for the model")
    parser.add_argument(
        "--validation", metavar="FILE", help="labelled rows to check the model on (default: taken from TRAIN)"
    )
    parser.add_argument(
        "--taxonomy", metavar="FILE", help="a file of all categories (default: those that the labels name)"
    )
    sources = parser.add_argument_group("more to learn from")
    sources.add_argument("--teacher", metavar="MODEL", help="also train on this model's answers for --unlabelled")
    sources.add_argument("--unlabelled", metavar="FILE", help="texts for the --teacher to label")
    add_known_arguments(sources)
    add_options(parser, "training (defaults come from the recipe)", Settings)
    add_options(parser, "the run", RunOptions)
    add_options(parser, "reading the tables (all detected by default)", ReadOptions)
    add_taxonomy_flags(parser)
    add_options(parser, "the Hub, with --push-to-hub", HubOptions)
    add_options(parser, "the model card", CardOptions)


def run(data: list[str], **arguments: Any) -> None:
    arguments["taxonomy"] = take_taxonomy(arguments)

    import torch.distributed

    from modeling_hidec.training.run import train

    train(data[0] if len(data) == 1 else data, **arguments)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
