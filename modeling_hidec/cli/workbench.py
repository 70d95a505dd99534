"""Open a workbench in the browser: bring a taxonomy and a table, check answers, and take the results away."""

import argparse
from typing import Any

from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.tasks.workbench.options import WorkbenchOptions

EXAMPLE = "hidec workbench my-project"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="where the project is kept: a new folder, or an earlier one")
    add_options(parser, "the workbench", WorkbenchOptions)


def run(folder: str, **options: Any) -> None:
    from modeling_hidec.tasks.workbench.run import workbench

    workbench(folder, **options)
