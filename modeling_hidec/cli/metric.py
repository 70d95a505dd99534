"""Write the metrics as a folder for `evaluate.load`, ready for `hidec push`."""

import argparse

EXAMPLE = "hidec metric --output hierarchical_f1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", required=True, help="a new folder")


def run(output: str) -> None:
    from modeling_hidec.publishing.metric import export_metric

    export_metric(output)
