"""Propose a crosswalk from your categories to another taxonomy, as a sheet of rules to check."""

import argparse
from typing import Any

from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.storage.options import DEVICE_HELP

EXAMPLE = "hidec map products.csv google-categories.txt --output crosswalk.xlsx"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a taxonomy file, or a table of products with their categories")
    parser.add_argument("new", metavar="NEW", help="a taxonomy file, or a model of that taxonomy")
    parser.add_argument("--output", metavar="RULES", required=True, help="the sheet, as .xlsx, .csv or .tsv")
    parser.add_argument("--examples", metavar="FILE", help="texts with their labels in the taxonomy OLD")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier sheet")
    parser.add_argument("--encoder", metavar="NAME", help="a Hub name or a folder (default: as for init)")
    parser.add_argument("--device", metavar="NAME", help=DEVICE_HELP)
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    add_options(parser, "reading the products or the examples (all detected by default)", ReadOptions)


def run(**arguments: Any) -> None:
    from modeling_hidec.tasks.map.run import map_taxonomy

    map_taxonomy(**arguments)
