"""Pick the rows that are most worth a person's time, and write them as a sheet that `hidec train` reads back."""

import argparse
from typing import Any

from modeling_hidec.cli.arguments import print_json_lines
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.data.options import TextOptions
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.review.options import ReviewOptions

EXAMPLE = "hidec review model tickets.csv --rows 200 --output sheet.xlsx"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder or Hub id")
    parser.add_argument("data", metavar="FILE", help="a table, one text a line, or a Hub data set")
    parser.add_argument("--output", metavar="SHEET", help="an .xlsx, .csv, .tsv or .jsonl file (default: print JSON)")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    add_options(parser, "choosing the rows", ReviewOptions)
    add_options(parser, "opening the model", OpenOptions)
    add_options(parser, "reading (all detected by default)", TextOptions)


def run(output: str | None, **arguments: Any) -> None:
    from modeling_hidec.tasks.review.run import review

    lines = review(output=output, **arguments)
    if not output:
        print_json_lines(lines)
