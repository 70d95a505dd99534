"""Latency, and ONNX beside PyTorch, for a trained model: `python benchmarks/serving.py MODEL SET_FOLDER`.

Latency is the median over the first 12 words of 40 test texts, one call each. Throughput is over 64 test texts.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from data_sets import Split, read_split
from timing import keep_allocator_warm, medians, seconds
from transformers import pipeline

from modeling_hidec import export_onnx, hierarchical_metrics, load

LATENCY_TEXTS = 40
LATENCY_WORDS = 12
THROUGHPUT_TEXTS = 64


def print_latency(model: Any, exports: dict[str, Any], texts: list[str]) -> None:
    classify = pipeline("hierarchical-classification", model=model, device="cpu")
    encode = torch.no_grad()(model.encoder)
    times = []
    for whole in texts[:LATENCY_TEXTS]:
        text = " ".join(whole.split()[:LATENCY_WORDS])
        calls = {
            "encoder": partial(encode, **model.tokenizer(text, return_tensors="pt")),
            "pipeline": partial(classify, text),
        }
        calls |= {name: partial(export.predict, [text]) for name, export in exports.items()}
        times.append(medians({name: partial(seconds, call) for name, call in calls.items()}, rounds=2))
    typical = {name: statistics.median(by_name[name] for by_name in times) for name in times[0]}
    for name, elapsed in typical.items():
        print(f"One text, {name}: {1000 * elapsed:.1f} ms, {elapsed / typical['encoder']:.2f}x")


def print_throughput(models: dict[str, Any], texts: list[str]) -> None:
    batch = texts[:THROUGHPUT_TEXTS]
    contenders = {name: partial(seconds, partial(model.predict, batch)) for name, model in models.items()}
    times = medians(contenders, rounds=3)
    for name, elapsed in times.items():
        print(f"{name}: {len(batch) / elapsed:.1f} texts/s, {times['PyTorch'] / elapsed:.2f}x")


def print_accuracy(models: dict[str, Any], test: Split) -> None:
    answers = {}
    for name, model in models.items():
        answers[name] = [[answer["id"] for answer in row] for row in model.predict(test.texts)]
        same = sum(own == reference for own, reference in zip(answers[name], answers["PyTorch"], strict=True))
        f1 = hierarchical_metrics(model.taxonomy, test.labels, answers[name])["micro_f1"]
        print(f"{name}: micro-F1 {f1:.2f}, {same} of {len(test.texts)} answers as PyTorch's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["latency", "throughput", "accuracy"])
    arguments = parser.parse_args()
    keep_allocator_warm()
    model = load(arguments.model, "cpu")
    test = read_split(arguments.data, "test")
    with tempfile.TemporaryDirectory() as scratch:
        exports = {
            "fp32": export_onnx(model, f"{scratch}/fp32"),
            "int8": export_onnx(model, f"{scratch}/int8", int8=True),
        }
    models = {"PyTorch": model, **exports}
    if "latency" in arguments.parts:
        print_latency(model, exports, test.texts)
    if "throughput" in arguments.parts:
        print_throughput(models, test.texts)
    if "accuracy" in arguments.parts:
        print_accuracy(models, test)


if __name__ == "__main__":
    main()
