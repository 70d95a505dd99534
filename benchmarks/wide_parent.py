"""The single-path lexical fit of one parent with many children: `python benchmarks/wide_parent.py TAXONOMY`.

Names are drawn from the taxonomy's. Each label has three rows: two thirds of its name's words, and two random words.
"""

import argparse
import time

import numpy as np
from transformers import AutoTokenizer

from constrained_generation import Taxonomy
from modeling_hidec.evidence.fitting.per_parent import LexicalData, fit_per_parent
from modeling_hidec.evidence.fitting.weights import BagOf, most_important
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.progress import Progress
from modeling_hidec.training.lexicon_fit import MOST_WEIGHTS
from modeling_hidec.training.settings import DEFAULT_ENCODER

ROWS_PER_LABEL = 3


def fit_seconds(names: list[list[int]], vocabulary: int) -> float:
    random = np.random.default_rng(0)
    all_tokens = np.concatenate(names)
    labels = np.arange(len(names)).repeat(ROWS_PER_LABEL)
    texts = []
    for label in labels:
        kept = [token for token in names[label] if random.random() < 2 / 3]
        texts.append([*kept, *random.choice(all_tokens, 2)])
    taxonomy = Taxonomy.from_paths([str(label) for label in range(len(names))])
    data = LexicalData(taxonomy, True, texts, labels[:, None].tolist(), names)
    idf = UNIT * (1 + np.log(len(all_tokens) / (1 + np.bincount(all_tokens, minlength=vocabulary))))
    bag_of = BagOf(idf.astype(np.int64))

    started = time.process_time()
    most_important(fit_per_parent(data, bag_of, Progress(quiet=True)), MOST_WEIGHTS)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taxonomy")
    parser.add_argument("--labels", type=int, nargs="+", default=[200, 2_000, 20_000])
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
    names = np.random.default_rng(0).permutation(sorted(set(Taxonomy.from_file(arguments.taxonomy).names))).tolist()
    print("| Labels | CPU-seconds |\n|---|---|")
    for count in arguments.labels:
        seconds = fit_seconds(tokenizer(names[:count], add_special_tokens=False)["input_ids"], len(tokenizer))
        print(f"| {count:,} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
