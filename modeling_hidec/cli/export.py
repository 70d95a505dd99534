"""Write a HiDEC or flat model as ONNX, for a small installation without torch."""

import argparse
from typing import Any

from modeling_hidec.cli.arguments import add_output_arguments
from modeling_hidec.storage.options import REVISION_HELP

EXAMPLE = "hidec export model --output onnx-model --int8"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder or Hub id")
    add_output_arguments(parser, "the export's folder")
    parser.add_argument("--revision", metavar="NAME", help=REVISION_HELP)
    parser.add_argument("--int8", action="store_true", help="quantise the encoder: faster, but without --automate")


def run(**arguments: Any) -> None:
    from modeling_hidec.storage.export import export_onnx

    export_onnx(**arguments)
