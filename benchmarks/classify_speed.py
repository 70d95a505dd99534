"""`classify` beside constrained `generate` on t5-small: `python benchmarks/classify_speed.py TEXTS TAXONOMY...`.

The batch is the first 32 texts of the table TEXTS. Both times include building the constraint and encoding the
texts, which are also timed alone and subtracted to give the decoding time.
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

MODEL, BATCH = "google-t5/t5-small", 32


def compare(model: Any, tokenizer: Any, taxonomy: Taxonomy, texts: list[str]) -> str:
    inputs, answers = tokenizer(texts, padding=True, return_tensors="pt"), {}

    def shared() -> None:
        TaxonomyLogitsProcessor(taxonomy, tokenizer)
        with torch.no_grad():
            model.get_encoder()(**inputs)

    def generate() -> None:
        processor = TaxonomyLogitsProcessor(taxonomy, tokenizer)
        output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=512)
        answers["generate"] = [row.ids for row in processor.parse(output)]

    def helper() -> None:
        found = classify(model, tokenizer, taxonomy, texts, prompt="{text}", batch_size=BATCH)
        answers["helper"] = [[answer["id"] for answer in row] for row in found]

    both, slow, fast = medians({run.__name__: partial(seconds, run) for run in (shared, generate, helper)}, 3).values()
    same = sum(a == b for a, b in zip(answers["generate"], answers["helper"], strict=True))
    return (
        f"decoding {slow - both:.2f} s against {fast - both:.2f} s, {(slow - both) / (fast - both):.1f}x; "
        f"whole call {slow / fast:.1f}x; {same} of {len(texts)} answers equal"
    )


def main() -> None:
    keep_allocator_warm()
    texts = list(islice(read_texts(sys.argv[1], ReadOptions()), BATCH))
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    for file in sys.argv[2:]:
        print(f"{file}: {compare(model, tokenizer, Taxonomy.from_file(file), texts)}", flush=True)


if __name__ == "__main__":
    main()
