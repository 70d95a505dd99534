"""Arguments and steps that several commands share."""

import argparse
import json
from collections.abc import Callable
from typing import Any

BAR_DELAY_SECONDS = 5


def add_known_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--known", metavar="FILE", help="texts with their labels: it learns them, and always gives these"
    )
    parser.add_argument("--abbreviations", metavar="FILE", help="two columns: an abbreviation, and what it stands for")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """The model, and how its scores become answers."""
    parser.add_argument("model", metavar="MODEL", help="a checkpoint's folder or Hub id; its own code is never run")
    parser.add_argument("--leaves-only", action="store_true", help="never answer with an inner node")
    parser.add_argument("--threshold", type=float, metavar="P", help="the least score of a multi-path answer")
    parser.add_argument(
        "--precision", type=float, metavar="P", help="stop at a parent, or abstain, to keep this share of answers right"
    )
    parser.add_argument(
        "--automate",
        type=float,
        metavar="P",
        help="mark rows auto or review, to keep this share of auto rows wholly right",
    )
    parser.add_argument("--min-score", type=float, metavar="P", help="stop at the deepest node with this score")
    parser.add_argument("--max-depth", type=int, metavar="N", help="answer no deeper than this level")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def add_output_arguments(parser: argparse.ArgumentParser, help: str, required: bool = True) -> None:
    parser.add_argument("--output", metavar="DIR", required=required, help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace what an earlier run saved there")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def print_json_lines(lines: list[dict[str, Any]]) -> None:
    for line in lines:
        print(json.dumps(line, ensure_ascii=False, default=str))


def quieten_libraries() -> None:
    """transformers would draw a bar for each load and save, and report weights that a head does not use."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.set_tqdm_hook(_delayed_bar)


def _delayed_bar(make_bar: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A bar that shows only for slow work, such as a download."""
    kwargs = {**kwargs, "delay": BAR_DELAY_SECONDS}
    return make_bar(*args, **kwargs)
