"""Latency, and ONNX beside PyTorch, for a trained model: `python benchmarks/serving.py MODEL SET_FOLDER`.

Latency is the median over the first 12 words of 40 test texts, one call each. Throughput is over 64 test texts.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import torch
from data_sets import read_split
from timing import keep_allocator_warm, medians, seconds
from transformers import pipeline

from modeling_hidec import export_onnx, hierarchical_metrics, load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["latency", "throughput", "accuracy"])
    arguments = parser.parse_args()
    keep_allocator_warm()
    model, (texts, labels) = load(arguments.model, "cpu"), read_split(arguments.data, "test")
    with tempfile.TemporaryDirectory() as scratch:
        exports = {name: export_onnx(model, f"{scratch}/{name}", int8=name == "int8") for name in ("fp32", "int8")}
    models = {"PyTorch": model, **exports}
    if "latency" in arguments.parts:
        classify, times = pipeline("hierarchical-classification", model=model, device="cpu"), []
        for text in (" ".join(text.split()[:12]) for text in texts[:40]):
            calls = {"encoder": partial(torch.no_grad()(model.encoder), **model.tokenizer(text, return_tensors="pt"))}
            calls |= {"pipeline": partial(classify, text)} | {
                k: partial(own.predict, [text]) for k, own in exports.items()
            }
            times.append(medians({name: partial(seconds, call) for name, call in calls.items()}, 2))
        each = {name: 1000 * statistics.median(own[name] for own in times) for name in times[0]}
        print(*(f"One text, {name}: {ms:.1f} ms, {ms / each['encoder']:.2f}x" for name, ms in each.items()), sep="\n")
    if "throughput" in arguments.parts:
        took = medians({name: partial(seconds, partial(own.predict, texts[:64])) for name, own in models.items()}, 3)
        print(
            *(f"{name}: {64 / own:.1f} texts/s, {took['PyTorch'] / own:.2f}x" for name, own in took.items()), sep="\n"
        )
    if "accuracy" in arguments.parts:
        answers = {name: [[a["id"] for a in row] for row in own.predict(texts)] for name, own in models.items()}
        for name, own in answers.items():
            same = sum(a == b for a, b in zip(own, answers["PyTorch"], strict=True))
            f1 = hierarchical_metrics(model.taxonomy, labels, own)["micro_f1"]
            print(f"{name}: micro-F1 {f1:.2f}, {same} of {len(texts)} answers as PyTorch's")


if __name__ == "__main__":
    main()
