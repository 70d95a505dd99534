"""Score a model on labelled texts."""

import argparse
import json
from typing import Any

from constrained_generation.labels.path_text import join_path
from modeling_hidec.cli.arguments import add_model_arguments, quieten_libraries
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.data.options import ReadOptions

EXAMPLE = "hidec evaluate model test.csv --report report.html"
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
    parser.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")
    parser.add_argument("--per-label", action="store_true", help="also score each label")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page that shows where it goes wrong")
    add_options(parser, "reading (all detected by default)", ReadOptions)


def run(as_json: bool, **arguments: Any) -> None:
    from modeling_hidec.evaluation.run import evaluate

    quieten_libraries()
    scores = evaluate(**arguments)
    if as_json:
        print(json.dumps(scores, ensure_ascii=False))
    else:
        _print_totals(scores)
        print()
        _print_levels_and_labels(scores)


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
    print(f"{row['precision']:>9.2f}{row['recall']:>8.2f}{row['f1']:>8.2f}{row['support']:>9,}  {title}")
