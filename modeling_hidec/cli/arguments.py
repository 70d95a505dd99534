"""Arguments and steps that several commands share."""

import argparse
import json
from typing import Any


def add_known_arguments(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--known",
        metavar="FILE",
        help="a table of texts whose labels are certain, such as an index; each always gets its label",
    )
    parser.add_argument("--abbreviations", metavar="FILE", help="two columns: an abbreviation, and what it stands for")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """The model, and how its scores become answers."""
    parser.add_argument("model", metavar="MODEL", help="a model's folder or Hub id; code saved with it is never run")
    parser.add_argument("--leaves-only", action="store_true", help="answer only with labels that have none below them")
    parser.add_argument(
        "--threshold", type=float, metavar="P", help="the least score of an answer, where texts have several labels"
    )
    parser.add_argument(
        "--precision",
        type=float,
        metavar="P",
        help="give a broader label, or none, to keep this share of answers right",
    )
    parser.add_argument(
        "--automate",
        type=float,
        metavar="P",
        help="mark rows auto or review, so that this share of auto rows is right, such as 0.95",
    )
    parser.add_argument("--min-score", type=float, metavar="P", help="stop at the deepest label with this score")
    parser.add_argument("--max-depth", type=int, metavar="N", help="answer no deeper than this level")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def add_output_arguments(parser: argparse.ArgumentParser, help: str, required: bool = True) -> None:
    parser.add_argument("--output", metavar="DIR", required=required, help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace what an earlier run saved there")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def print_json_lines(lines: list[dict[str, Any]]) -> None:
    for line in lines:
        print(json.dumps(line, ensure_ascii=False, default=str))
