"""`classify` beside constrained `generate`, on t5-small.

Run `python benchmarks/classify_speed.py TEXTS TAXONOMY...`. The batch is the first 32 texts of the
table TEXTS. Both times include building the constraint and encoding the texts. That shared work is
also timed alone, and subtracted to give the decoding time.
"""

import sys
from functools import partial
from itertools import islice
from typing import Any

import torch
from timing import keep_allocator_warm, medians, seconds
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor, classify
from modeling_hidec.data.examples import read_texts
from modeling_hidec.data.options import ReadOptions

MODEL = "google-t5/t5-small"
BATCH_SIZE = 32
ROUNDS = 3


def compare(model: Any, tokenizer: Any, taxonomy: Taxonomy, texts: list[str]) -> str:
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    answers = {}

    def run_shared_work() -> None:
        TaxonomyLogitsProcessor(taxonomy, tokenizer)
        with torch.no_grad():
            model.get_encoder()(**inputs)

    def run_generate() -> None:
        processor = TaxonomyLogitsProcessor(taxonomy, tokenizer)
        output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=512)
        answers["generate"] = [row.ids for row in processor.parse(output)]

    def run_classify() -> None:
        found = classify(model, tokenizer, taxonomy, texts, prompt="{text}", batch_size=BATCH_SIZE)
        answers["classify"] = [[answer["id"] for answer in row] for row in found]

    contenders = {
        "shared": partial(seconds, run_shared_work),
        "generate": partial(seconds, run_generate),
        "classify": partial(seconds, run_classify),
    }
    times = medians(contenders, ROUNDS)
    generate_decoding = times["generate"] - times["shared"]
    classify_decoding = times["classify"] - times["shared"]
    equal = sum(a == b for a, b in zip(answers["generate"], answers["classify"], strict=True))
    return (
        f"decoding {generate_decoding:.2f} s against {classify_decoding:.2f} s, "
        f"{generate_decoding / classify_decoding:.1f}x; "
        f"whole call {times['generate'] / times['classify']:.1f}x; "
        f"{equal} of {len(texts)} answers equal"
    )


def main() -> None:
    keep_allocator_warm()
    table, *taxonomy_files = sys.argv[1:]
    texts = list(islice(read_texts(table, ReadOptions()), BATCH_SIZE))
    model = AutoModelForSeq2SeqLM.from_pretrained(MODEL)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    for file in taxonomy_files:
        result = compare(model, tokenizer, Taxonomy.from_file(file), texts)
        print(f"{file}: {result}", flush=True)


if __name__ == "__main__":
    main()
