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
    if "latency" in arguments.parts:
        classify, times = pipeline("hierarchical-classification", model=model, device="cpu"), []
        for text in (" ".join(text.split()[:12]) for text in texts[:40]):
            bare = partial(torch.no_grad()(model.encoder), **model.tokenizer(text, return_tensors="pt"))
            times.append(
                medians({"bare": partial(seconds, bare), "ours": partial(seconds, partial(classify, text))}, 3)
            )
        bare_ms, our_ms = (1000 * statistics.median(own[key] for own in times) for key in ("bare", "ours"))
        print(f"One short text: {our_ms:.1f} ms, {our_ms / bare_ms:.2f}x the encoder's {bare_ms:.1f}", flush=True)
    if arguments.parts == ["latency"]:
        return
    with tempfile.TemporaryDirectory() as scratch:
        exports = {name: export_onnx(model, f"{scratch}/{name}", int8=name == "int8") for name in ("fp32", "int8")}
    models = {"PyTorch": model, **exports}
    if "throughput" in arguments.parts:
        took = medians({name: partial(seconds, partial(own.predict, texts[:64])) for name, own in models.items()}, 2)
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
