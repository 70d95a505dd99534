"""Time and memory to build the constraint for 100,000 labels: `python benchmarks/constraint_build.py TAXONOMY`.

The labels are a synthetic tree with distinct names, made of the words in TAXONOMY's names.
"""

import resource
import sys
from functools import partial

import numpy as np
from timing import medians, seconds
from transformers import AutoTokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor

LABELS, CHILDREN = 100_000, 10


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def main() -> None:
    words = sorted({word for name in Taxonomy.from_file(sys.argv[1]).names for word in name.split()})
    names = [" ".join(words[n] for n in row) for row in np.random.default_rng(0).integers(len(words), size=(LABELS, 3))]
    parents = [[node // CHILDREN - 1] if node >= CHILDREN else [] for node in range(LABELS)]
    taxonomy = Taxonomy([str(node) for node in range(LABELS)], names, parents)
    tokenizers = [AutoTokenizer.from_pretrained(name) for name in ("openai-community/gpt2", "google-t5/t5-small")]
    before = peak_gib()
    for tokenizer in tokenizers:
        TaxonomyLogitsProcessor(taxonomy, tokenizer)
    print(f"Peak memory: {peak_gib():.2f} GiB for the whole process, of which {before:.2f} before building")
    for tokenizer in tokenizers:
        work = {"build": partial(TaxonomyLogitsProcessor, taxonomy, tokenizer), "tokenise": partial(tokenizer, names)}
        build, tokenise = medians({name: partial(seconds, run) for name, run in work.items()}, 3).values()
        print(f"{tokenizer.name_or_path}: {build:.2f} s, {build / tokenise:.2f}x the time to tokenise the bare names")


if __name__ == "__main__":
    main()
