"""Check a model on labelled texts that it has not learnt, so that its scores hold and it can --automate."""

import argparse
from typing import Any

from modeling_hidec.cli.arguments import add_output_arguments
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.storage.options import OpenOptions

EXAMPLE = "hidec calibrate model unseen.csv --output calibrated-model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint's folder or Hub id")
    parser.add_argument("data", metavar="FILE", help="a table of texts and labels, or a Hub data set's name")
    add_output_arguments(parser, "a folder for the calibrated model (default: change MODEL)", required=False)
    parser.add_argument("--rules", metavar="FILE", help="also measure the promises with these rules")
    parser.add_argument("--unseen", action="store_true", help="vouch that the rows are new to an older model")
    add_options(parser, "opening the model", OpenOptions)
    add_options(parser, "reading (all detected by default)", ReadOptions)


def run(**arguments: Any) -> None:
    from modeling_hidec.training.recalibration import calibrate

    calibrate(**arguments)
