"""Make a classifier from a taxonomy's names and descriptions, without any labelled rows."""

import argparse
from typing import Any

from modeling_hidec.cli.arguments import add_known_arguments, add_output_arguments
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.cli.taxonomy_flags import add_taxonomy_flags, read_given_taxonomy
from modeling_hidec.data.options import TextOptions
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.storage.options import DEVICE_HELP
from modeling_hidec.training.settings import DEFAULT_ENCODER

EXAMPLE = "hidec init categories.txt --output model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("taxonomy", metavar="TAXONOMY", help="a file of all categories")
    add_output_arguments(parser, "a new folder for the model")
    parser.add_argument("--unlabelled", metavar="FILE", help="your texts, without labels, to learn their wording from")
    add_known_arguments(parser)
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help=f"the pretrained model that reads texts (default for English: {DEFAULT_ENCODER})",
    )
    add_taxonomy_flags(parser)
    parser.add_argument("--device", metavar="NAME", help=DEVICE_HELP)
    add_options(parser, "reading --unlabelled (all detected by default)", TextOptions)
    add_options(parser, "the model card", CardOptions)


def run(**arguments: Any) -> None:
    labels = read_given_taxonomy(arguments)

    from modeling_hidec.training.zero_shot import init

    init(labels, **arguments)
