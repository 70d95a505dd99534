"""Time and memory to build the constraint for 100,000 labels.

Run `python benchmarks/constraint_build.py TAXONOMY`. The labels are a synthetic tree with distinct
names, made of the words in TAXONOMY's names.
"""

import resource
import sys
from functools import partial

import numpy as np
from timing import RSS_UNITS_PER_GIB, medians, seconds
from transformers import AutoTokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor

LABELS = 100_000
CHILDREN = 10
WORDS_PER_NAME = 3
TOKENIZERS = ("openai-community/gpt2", "google-t5/t5-small")
ROUNDS = 3


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_UNITS_PER_GIB


def synthetic_tree(source: Taxonomy) -> Taxonomy:
    words = sorted({word for name in source.names for word in name.split()})
    picks = np.random.default_rng(0).integers(len(words), size=(LABELS, WORDS_PER_NAME))
    names = [" ".join(words[pick] for pick in row) for row in picks]
    ids = [str(node) for node in range(LABELS)]
    parents = [[node // CHILDREN - 1] if node >= CHILDREN else [] for node in range(LABELS)]
    return Taxonomy(ids, names, parents)


def main() -> None:
    taxonomy = synthetic_tree(Taxonomy.from_file(sys.argv[1]))
    tokenizers = [AutoTokenizer.from_pretrained(name) for name in TOKENIZERS]
    before = peak_gib()
    for tokenizer in tokenizers:
        TaxonomyLogitsProcessor(taxonomy, tokenizer)
    print(f"Peak memory: {peak_gib():.2f} GiB for the whole process, of which {before:.2f} before building")

    for tokenizer in tokenizers:
        build = partial(TaxonomyLogitsProcessor, taxonomy, tokenizer)
        tokenise = partial(tokenizer, list(taxonomy.names))
        contenders = {"build": partial(seconds, build), "tokenise": partial(seconds, tokenise)}
        times = medians(contenders, ROUNDS)
        print(
            f"{tokenizer.name_or_path}: {times['build']:.2f} s, "
            f"{times['build'] / times['tokenise']:.2f}x the time to tokenise the bare names"
        )


if __name__ == "__main__":
    main()
