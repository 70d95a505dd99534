"""What the benchmarks share: subcommands made from functions, a record of finished runs, scores and tables."""

import argparse
import inspect
import json
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from data_sets import Split, taxonomy_of

from constrained_generation import Taxonomy
from modeling_hidec import hierarchical_metrics

KEEP_IN = Path("out")
"""The default folder for models and records."""

Result = dict[str, Any]


def run_command(description: str | None, *commands: Callable[..., None]) -> None:
    """Each function is a subcommand. Its positional parameters are arguments, and its keyword-only ones flags."""
    parser = argparse.ArgumentParser(description=description)
    subparsers = parser.add_subparsers(required=True)
    for command in commands:
        text = (inspect.getdoc(command) or "").replace("%", "%%")
        subparser = subparsers.add_parser(command.__name__.replace("_", "-"), help=text.partition("\n")[0])
        subparser.description = inspect.getdoc(command)
        subparser.set_defaults(command=command)
        for parameter in inspect.signature(command).parameters.values():
            _add_argument(subparser, parameter)

    keywords = vars(parser.parse_args())
    command = keywords.pop("command")
    positionals = []
    for name, parameter in inspect.signature(command).parameters.items():
        if parameter.kind == parameter.VAR_POSITIONAL:
            positionals += keywords.pop(name)
        elif parameter.kind != parameter.KEYWORD_ONLY:
            positionals.append(keywords.pop(name))
    command(*positionals, **keywords)


def _add_argument(parser: argparse.ArgumentParser, parameter: inspect.Parameter) -> None:
    flag = "--" + parameter.name.replace("_", "-")
    if parameter.kind != parameter.KEYWORD_ONLY:
        count = "*" if parameter.kind == parameter.VAR_POSITIONAL else None
        parser.add_argument(parameter.name, type=parameter.annotation, nargs=count, metavar=parameter.name.upper())
    elif parameter.annotation is bool:
        parser.add_argument(flag, action="store_true")
    else:
        parser.add_argument(flag, type=parameter.annotation, default=parameter.default, help="default: %(default)r")


def quieten_transformers() -> None:
    """It would draw a bar for each load and save, between the lines of a table."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


class Record:
    """A line of JSON for each finished run, so that a long benchmark can be run in parts."""

    def __init__(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        self.file = file

    def results(self) -> list[Result]:
        return [json.loads(line) for line in self.file.read_text("utf-8").splitlines()]

    def has(self, identity: Result) -> bool:
        return any(identity.items() <= result.items() for result in self.results())

    def add(self, result: Result) -> None:
        with self.file.open("a", encoding="utf-8") as lines:
            print(json.dumps(result), file=lines)


def read_taxonomy(data: Path) -> Taxonomy:
    return Taxonomy.from_file(taxonomy_of(data))


def training_files(data: Path) -> dict[str, Any]:
    """A set's validation split and taxonomy, as keywords of `train`."""
    return {"validation": data / "validation.jsonl.gz", "taxonomy": taxonomy_of(data)}


def answer_ids(model: Any, texts: list[str]) -> list[list[str]]:
    return [[answer["id"] for answer in own] for own in model.predict(texts)]


def describe_scores(taxonomy: Taxonomy, split: Split, answers: list[list[str]]) -> str:
    scores = hierarchical_metrics(taxonomy, split.labels, answers)
    return (
        f"micro/macro-F1 {scores['micro_f1']:.1f}/{scores['macro_f1']:.1f}, {scores['exact_match']:.1f}% wholly right"
    )


def mean_and_deviation(values: Sequence[float]) -> str:
    mean = f"{statistics.mean(values):.1f}"
    return f"{mean} ± {statistics.stdev(values):.1f}" if len(values) > 1 else mean


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown. Each row is printed as it comes."""
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)
