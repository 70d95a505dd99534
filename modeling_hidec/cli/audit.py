"""List the rows of a labelled table that are most likely mislabelled, worst first, with the labels that fit better."""

import argparse
from typing import Any

from modeling_hidec.cli.arguments import print_json_lines
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.cli.taxonomy_flags import add_taxonomy_flags, take_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.storage.files import check_output
from modeling_hidec.tasks.audit.options import AuditOptions

EXAMPLE = "hidec audit train.csv --rows 50 --output suspects.xlsx"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE", help="a table of texts and labels, or a Hub data set's name")
    parser.add_argument("--output", metavar="SHEET", help="an .xlsx, .csv, .tsv or .jsonl file (default: print JSON)")
    parser.add_argument(
        "--taxonomy", metavar="FILE", help="a file of all categories (default: those that the labels name)"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    add_options(parser, "the audit", AuditOptions)
    add_options(parser, "reading (all detected by default)", ReadOptions)
    add_taxonomy_flags(parser)


def run(output: str | None, **arguments: Any) -> None:
    if output:
        check_output(output, arguments["taxonomy"])
    labels = take_taxonomy(arguments)

    from modeling_hidec.tasks.audit.run import audit

    lines = audit(output=output, taxonomy=labels, **arguments)
    if not output:
        print_json_lines(lines)
