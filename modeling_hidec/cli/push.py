"""Publish a checkpoint, a data set or the metric on the Hugging Face Hub."""

import argparse
from typing import Any

from ..publishing.options import CardOptions, HubOptions
from .arguments import add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="MODEL", help="the output of `hidec train`, `hidec dataset` or `hidec metric`"
    )
    parser.add_argument("repo_id", metavar="REPO_ID", help="owner/name")
    add_options(parser, "the Hub", HubOptions)
    add_options(parser, "the card", CardOptions)


def run(**arguments: Any) -> None:
    from ..publishing.pushing import push

    print(push(**arguments))
