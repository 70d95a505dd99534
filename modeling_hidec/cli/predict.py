"""Classify texts. Writes one JSON line per input row, in order."""

import argparse
import json
import sys
from contextlib import ExitStack
from typing import Any

from ..data.options import ReadOptions
from ..options import take
from .arguments import add_model_arguments, add_options, quieten_libraries


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", metavar="FILE", nargs="?", help="a table of texts, or a Hub data set's name")
    source.add_argument("--text", action="append", help="a text to classify; repeatable")
    parser.add_argument("--output", metavar="FILE", help="default: standard output")
    parser.add_argument("--top-k", type=int, metavar="K", help="list the K likeliest labels instead of deciding")
    add_options(parser, "reading", ReadOptions)


def run(model: str, data: str, text: list[str] | None, output: str | None, quiet: bool, **options: Any) -> None:
    from ..data.examples import read_texts
    from ..loading import load
    from ..outputs import replacing
    from ..pipeline import HierarchicalClassificationPipeline
    from ..progress import Progress

    quieten_libraries()
    texts = iter(text) if text else read_texts(data, take(ReadOptions, options))
    with ExitStack() as stack:
        file = (
            stack.enter_context(stack.enter_context(replacing(output)).open("w", encoding="utf-8")) if output else None
        )
        classifier = load(model)
        classify = HierarchicalClassificationPipeline(classifier, device=classifier.device)
        bar = stack.enter_context(
            Progress(quiet or (not output and sys.stdout.isatty())).bar("Predicting", None, "text")
        )
        for answers in classify(texts, **options):
            line = {
                "labels": [answer["path"] for answer in answers],
                "ids": [answer["id"] for answer in answers],
                "scores": [round(answer["score"], 6) for answer in answers],
            }
            print(json.dumps(line, ensure_ascii=False), file=file)
            bar.update()
