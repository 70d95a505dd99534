"""Score a model on labelled texts."""

import argparse
import json
from typing import Any

from constrained_generation.labels.path_text import join_path
from modeling_hidec.cli.arguments import add_model_arguments
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.evaluate.headline import describe_options, sentences

EXAMPLE = "hidec evaluate model test.csv --report report.html"
SHOWN_ROWS = 5
SHOWN_CHARACTERS = 100
TITLES = {
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "macro_f1_all_labels": "Macro-F1, all labels",
    "c_micro_f1": "C-MicroF1",
    "c_macro_f1": "C-MacroF1",
    "hierarchical_precision": "Hierarchical precision",
    "hierarchical_recall": "Hierarchical recall",
    "hierarchical_f1": "Hierarchical F1",
    "exact_match": "Exact match",
    "top_3_accuracy": "Top-3 accuracy",
    "top_5_accuracy": "Top-5 accuracy",
    "precision_at_1": "Precision@1",
    "precision_at_3": "Precision@3",
    "precision_at_5": "Precision@5",
    "r_precision": "R-precision",
    "hierarchical_auprc": "Hierarchical AUPRC",
    "answer_precision": "Right answers",
    "coverage": "Rows answered",
    "mean_depth": "Mean depth",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("data", metavar="FILE", help="a table of texts and labels, or a Hub data set's name")
    parser.add_argument("--against", metavar="OTHER", help="another model: show what got better and what got worse")
    parser.add_argument("--rules", metavar="FILE", help="score the answers that predict gives with these rules")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")
    parser.add_argument("--per-label", action="store_true", help="also score each label")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page that shows where it goes wrong")
    add_options(parser, "opening the model", OpenOptions)
    add_options(parser, "reading (all detected by default)", ReadOptions)


def run(as_json: bool, **arguments: Any) -> None:
    from modeling_hidec.tasks.evaluate.run import evaluate

    scores = evaluate(**arguments)
    if as_json:
        print(json.dumps(scores, ensure_ascii=False))
        return
    _print_headline(scores)
    print()
    if "against" in scores:
        _print_comparison(scores["against"])
    _print_totals(scores)
    print()
    _print_levels_and_labels(scores)


def _print_headline(scores: dict[str, Any]) -> None:
    print(f"Model: {scores['model']}. File: {scores['data']}. Options: {describe_options(scores['options'])}.")
    for sentence in sentences(scores):
        print(sentence)


def _print_comparison(comparison: dict[str, Any]) -> None:
    for name in ("better", "worse"):
        rows = comparison[name]
        if not rows:
            continue
        print(
            f"Rows that got {name}" + (f" (the first {SHOWN_ROWS}; --json has all)" if len(rows) > SHOWN_ROWS else "")
        )
        for row in rows[:SHOWN_ROWS]:
            print(f"  row {row['row']}: {' '.join(row['text'].split())[:SHOWN_CHARACTERS]}")
            for model in ("old", "new"):
                print(f"    {model}: {' | '.join(row[model]) or 'no label'}")
        print()
    if comparison["labels"]:
        print("Labels that moved most, by their mistakes")
        print(f"{'Old':>9}{'New':>8}{'Support':>9}")
        for label in comparison["labels"]:
            print(f"{label['old_mistakes']:>9,}{label['new_mistakes']:>8,}{label['support']:>9,}  {label['label']}")
        print()


def _print_totals(scores: dict[str, Any]) -> None:
    print(f"{'Rows':<24}{scores['rows']:>8,}")
    for name, title in TITLES.items():
        print(f"{title:<24}{scores[name]:>8.2f}")
    print(f"{'Calibration error':<24}{scores['calibration_error']:>8.3f}")


def _print_levels_and_labels(scores: dict[str, Any]) -> None:
    print(f"{'Precision':>9}{'Recall':>8}{'F1':>8}{'Support':>9}")
    for row in scores["per_level"]:
        _print_row(row, f"level {row['level']}")
    for row in scores.get("per_label", []):
        _print_row(row, join_path(row["path"]))


def _print_row(row: dict[str, Any], title: str) -> None:
    print(f"{row['precision']:>9.2f}{row['recall']:>8.2f}{row['f1']:>8.2f}{row['support']:>9,.0f}  {title}")
