"""Publish a checkpoint, a data set or the metric on the Hugging Face Hub, privately unless --public is given."""

import argparse
from typing import Any

from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.publishing.options import HubOptions
from modeling_hidec.storage.card_options import CardOptions

EXAMPLE = "hidec push model my-name/ticket-classifier --license mit"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="MODEL", help="the output of `hidec train`, `hidec dataset` or `hidec metric`"
    )
    parser.add_argument("repo_id", metavar="REPO_ID", help="owner/name")
    add_options(parser, "the Hub", HubOptions)
    add_options(parser, "the card", CardOptions)


def run(**arguments: Any) -> None:
    from modeling_hidec.publishing.pushing import push

    print(push(**arguments))
