"""Checks hidec on this machine's accelerator. It needs no download and no data, and takes under five minutes.

Run `python benchmarks/check_device.py [--device cuda] [--mixed-precision fp16]`. It trains each model type on the
device, compares its answers there with the CPU's, and times a training step and the masking. The exit status is 1
if a check fails. Under `accelerate launch`, only the trainings and the step are run, by all processes together.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from accelerate import Accelerator
from harness import quieten_transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor
from modeling_hidec import HiDecForHierarchicalClassification, load, train
from modeling_hidec.progress import Progress
from modeling_hidec.training.accelerator import make_accelerator, on_main_process
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.loop import Loop
from modeling_hidec.training.recipes import RECIPES

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[END]", ">", *(f"w{number}" for number in range(2000))]
LEAVES = 12
"""Leaf `n` is named by word `n`, and its texts have that word among others."""
RATES: dict[str, Any] = {"learning_rate": 3e-3, "decoder_learning_rate": 3e-3, "label_learning_rate": 1e-2}
"""The recipes' rates are for pretrained encoders."""
TRAININGS: dict[str, dict[str, Any]] = {
    "hidec": {"encoder": "bert", "recipe": "full"},
    "hidec, frozen encoder, several labels": {"encoder": "bert", "recipe": "fast", "single_path": False},
    "hidec, BiGRU": {"encoder": "bigru", "frozen_share": 0.5},
    "flat": {"encoder": "bert", "recipe": "full", "model": "flat"},
    "seq2tree": {"encoder": "t5", "model": "seq2tree"},
}
LEAST_ACCURACY = 0.8
MOST_DIFFERENCE = 2e-3
STEP_SHAPES = [(32, 128), (64, 128), (128, 128), (32, 256), (64, 256), (128, 256), (32, 512), (64, 512)]
"""Rows per process, and tokens."""


def make_tokenizer() -> Any:
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", None, [("[CLS]", WORDS.index("[CLS]"))])
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "eos_token": "[END]"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def make_bert(width: int, layers: int, heads: int) -> Any:
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": layers}
    return transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), num_attention_heads=heads, **sizes))


def save_encoders(folder: Path) -> None:
    torch.manual_seed(0)
    sizes = {"d_model": 64, "d_ff": 64, "d_kv": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    t5 = transformers.T5ForConditionalGeneration(transformers.T5Config(vocab_size=len(WORDS), **sizes))
    for name, encoder in (("bert", make_bert(64, 1, 2)), ("t5", t5)):
        encoder.save_pretrained(folder / name)
        make_tokenizer().save_pretrained(folder / name)


def make_rows(count: int, seed: int) -> list[dict[str, str]]:
    random = np.random.default_rng(seed)
    rows = []
    for leaf in random.integers(LEAVES, size=count):
        words = [leaf, leaf, *random.integers(100, 400, random.integers(2, 6))]
        rows.append({"text": " ".join(f"w{word}" for word in words), "label": f"w{50 + leaf % 3} > w{leaf}"})
    return rows


def wide_taxonomy() -> Taxonomy:
    """10,000 leaves on three levels."""
    return Taxonomy.from_paths([[f"w{n % 20}", f"w{20 + n % 400}", f"w{500 + n // 400}"] for n in range(10_000)])


def check_training(options: dict[str, Any], folder: Path, output: Path, given: dict[str, Any]) -> str:
    if options["encoder"] != "bigru":
        options = options | {"encoder": os.fspath(folder / options["encoder"])}
    model = train(make_rows(480, 0), output, validation=make_rows(96, 1), epochs=6, **options, **RATES, **given)
    test = make_rows(100, 2)
    texts = [row["text"] for row in test]
    on_device = load(output, str(model.device)).predict(texts, top_k=1, explain=True)
    on_cpu = load(output, "cpu").predict(texts, top_k=1)
    accuracy = np.mean([own["id"] == row["label"] for [own], row in zip(on_device, test, strict=True)])
    difference = max(abs(own["score"] - other["score"]) for [own], [other] in zip(on_device, on_cpu, strict=True))
    result = f"{accuracy:.0%} right; scores differ from the CPU's by at most {difference:.1e}"
    assert accuracy >= LEAST_ACCURACY and difference <= MOST_DIFFERENCE, result
    return result


def median_seconds(work: Callable[[], object], device: torch.device, calls: int) -> float:
    """Of one call, in runs of `calls`. The first run is not counted."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def time_steps(accelerator: Accelerator) -> str:
    """HiDEC under the `full` recipe, with an encoder of the default one's size."""
    device = accelerator.device
    taxonomy = wide_taxonomy()
    model = HiDecForHierarchicalClassification.from_encoder(
        make_bert(384, 6, 12), taxonomy, make_tokenizer(), single_path=True, max_tokens=512
    ).to(device)
    random = np.random.default_rng(0)
    is_cpu = device.type == "cpu"
    lines = [""]
    for own_rows, tokens in [(4, 32)] if is_cpu else STEP_SHAPES:
        rows = own_rows * accelerator.num_processes
        texts = [" ".join(random.choice(WORDS[4:], tokens)) for _ in range(rows)]
        labels = random.choice(taxonomy.is_leaf.nonzero()[0], (rows, 1)).tolist()
        corpus = Corpus(model, Labelled(texts, labels), tokens)
        if len(lines) == 1:
            loop = Loop(corpus, corpus, RECIPES["full"], accelerator, Progress(quiet=True), tune=False)
            loop.total_steps = 10**6
            model.train()
        loop.train = corpus
        loop.plan = replace(loop.plan, batch_size=rows)
        seconds = median_seconds(partial(loop._step, np.arange(rows)), device, calls=1 if is_cpu else 10)
        lines.append(f"    {rows:>4} rows of {tokens} tokens: {1000 * seconds:6.1f} ms, {rows / seconds:7,.0f} rows/s")
    return "\n".join(lines)


def check_masking(device: torch.device) -> str:
    """The first step of an answer, for 32 rows and a vocabulary of 128,000."""
    taxonomy = wide_taxonomy()
    prompts = torch.full((32, 8), WORDS.index("w0"))
    scores = torch.randn(32, 128_000)
    times = []
    for renormalize in (False, True):
        processor = TaxonomyLogitsProcessor(taxonomy, make_tokenizer(), renormalize=renormalize)
        mask = partial(processor, prompts.to(device), scores.to(device))
        torch.testing.assert_close(mask().cpu(), processor(prompts, scores))
        times.append(1000 * median_seconds(mask, device, calls=10))
    return f"as on the CPU; {times[0]:.2f} ms a step, and {times[1]:.2f} ms with renormalising"


def passes(title: str, check: Callable[[], str], accelerator: Accelerator) -> bool:
    start = time.perf_counter()
    try:
        result = check()
    except Exception:
        print(f"FAILED {title}\n{traceback.format_exc()}", flush=True)
        return False
    accelerator.print(f"ok {title} ({time.perf_counter() - start:.0f} s): {result}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="default: the accelerator, if there is one")
    parser.add_argument("--mixed-precision", choices=("no", "bf16", "fp16"), help="default: the best that it has")
    arguments = parser.parse_args()
    quieten_transformers()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        accelerator = make_accelerator(arguments.mixed_precision, None, Path(scratch), arguments.device)
        device = accelerator.device
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        accelerator.print(
            f"{accelerator.num_processes} x {name}, mixed precision {accelerator.mixed_precision}, "
            f"torch {torch.__version__}, transformers {transformers.__version__}"
        )
        folder = on_main_process(accelerator, lambda: Path(scratch))
        on_main_process(accelerator, partial(save_encoders, folder))
        given = {**vars(arguments), "quiet": True}
        checks: dict[str, Callable[[], str]] = {}
        for number, (title, options) in enumerate(TRAININGS.items()):
            checks[title] = partial(check_training, options, folder, folder / f"model{number}", given)
        checks["a training step"] = partial(time_steps, accelerator)
        if accelerator.num_processes == 1:
            checks["masking"] = partial(check_masking, device)
        results = [passes(title, check, accelerator) for title, check in checks.items()]
        accelerator.wait_for_everyone()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
