"""Cost against the taxonomy's size: `python benchmarks/taxonomy_size.py TEXTS [TAXONOMY...]`.

The synthetic trees have ten children per node, and names of three words from TEXTS. The heads are untrained, so the
beam is always full. Each has a lexical channel of the largest size, with random weights, and its real index of names.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from timing import keep_allocator_warm, measure, medians, seconds
from transformers import AutoModel, AutoTokenizer, pipeline

from constrained_generation import Taxonomy
from modeling_hidec import HiDecForHierarchicalClassification, load
from modeling_hidec.data.examples import read_texts
from modeling_hidec.data.options import TextOptions
from modeling_hidec.evidence.fitting.regression import bounded
from modeling_hidec.evidence.fitting.weights import join_weights
from modeling_hidec.evidence.lexicon import FEATURE_BITS, LABELS, Bag, to_units
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.lexicon_fit import MOST_WEIGHTS, name_index
from modeling_hidec.training.loop import Loop
from modeling_hidec.training.settings import DEFAULT_ENCODER, RECIPES

BATCH, TOKENS, ROUNDS = 32, 128, 9
READ = "import sys; from constrained_generation import Taxonomy; Taxonomy.from_file(sys.argv[1])"


def write_tree(size: int, words: list[str], file: Path) -> Path:
    paths: list[str] = []
    for node, picks in enumerate(np.random.default_rng(0).integers(len(words), size=(size, 3)).tolist()):
        paths.append((paths[node // 10 - 1] + " > " if node >= 10 else "") + " ".join(words[at] for at in picks))
    file.write_text("\n".join(paths), "utf-8")
    return file


def add_random_lexicon(model: Any, texts: list[str]) -> None:
    """Half of the weights are at the top level, and all are for features of the texts, so lookups find something."""
    taxonomy, random, rarities = model.taxonomy, np.random.default_rng(0), to_units(np.ones(len(model.tokenizer)))
    nodes = np.concatenate([random.choice(own, MOST_WEIGHTS // 2) for own in (taxonomy.layers[0], len(taxonomy))])
    features = random.choice(Bag.of(model.tokenize(texts), rarities).features, MOST_WEIGHTS)
    weights = random.normal(0, 0.1, MOST_WEIGHTS)
    linear = (taxonomy.first_parents[nodes] << FEATURE_BITS) | features, nodes, weights, weights
    names = [ids for at in range(0, len(taxonomy), 8192) for ids in model.tokenize(taxonomy.names[at : at + 8192])]
    regression = bounded([((LABELS << FEATURE_BITS) | features, nodes, weights, np.abs(weights))])
    model.set_lexicon(
        join_weights(rarities, [linear, regression, name_index(names, partial(Bag.of, rarities=rarities))])
    )
    model.config.update({"lexical_weight": 1.0, "name_weight": 1.0})


def training_step(model: Any, texts: list[str]) -> Callable[[], None]:
    model.set_lexicon(None)
    labels = np.random.default_rng(0).choice(model.taxonomy.is_leaf.nonzero()[0], (BATCH, 1)).tolist()
    corpus = Corpus(model, Labelled(texts, labels))
    loop = Loop(corpus, corpus, RECIPES["full"], Accelerator(), Progress(True), False)
    model.train()
    return partial(loop._step, np.arange(BATCH))


def ratio(work: Callable[[], object], reference: Callable[[], object]) -> float:
    """Timed one after the other, since a shared machine's speed drifts within a round."""
    return seconds(work) / seconds(reference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts")
    parser.add_argument("taxonomies", nargs="*", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10**3, 10**4, 10**5, 10**6])
    parser.add_argument("--steps-at", type=int, nargs="*", default=[10**3, 10**5])
    arguments = parser.parse_args()
    keep_allocator_warm()
    tokenizer, encoder = AutoTokenizer.from_pretrained(DEFAULT_ENCODER), AutoModel.from_pretrained(DEFAULT_ENCODER)
    rows = tokenizer(list(islice(read_texts(arguments.texts, TextOptions()), 2000)), truncation=True, max_length=TOKENS)
    texts = tokenizer.batch_decode([ids for ids in rows["input_ids"] if len(ids) == TOKENS], skip_special_tokens=True)
    words, batch = sorted(set(re.findall("[a-z]{4,}", " ".join(texts)))), texts[:BATCH]
    inputs = tokenizer(batch, padding=True, truncation=True, max_length=TOKENS, return_tensors="pt")
    bare, contenders, steps = torch.no_grad()(lambda: encoder(**inputs)), {}, {}
    print("| Taxonomy | Nodes | Read, s | Read, GiB | Build, s | Save, s | Load, s |")
    with tempfile.TemporaryDirectory() as scratch:
        trees = [write_tree(size, words, Path(scratch, f"tree of {size}.txt")) for size in arguments.sizes]
        for number, file in enumerate([*trees, *arguments.taxonomies]):
            minutes, gib = measure([sys.executable, "-c", READ, file])
            taxonomy, made = Taxonomy.from_file(file), []
            build = partial(HiDecForHierarchicalClassification.from_encoder, encoder, taxonomy, tokenizer)
            times = [seconds(lambda: made.append(build(single_path=True, max_tokens=TOKENS)))]  # noqa: B023
            add_random_lexicon(made[0], texts)
            times.append(seconds(partial(made[0].save_pretrained, f"{scratch}/{number}")))
            times.append(seconds(lambda: made.append(load(f"{scratch}/{number}", "cpu"))))  # noqa: B023
            if len(taxonomy) in arguments.steps_at:
                steps[len(taxonomy)] = training_step(load(f"{scratch}/{number}", "cpu"), batch)
            classify = pipeline("hierarchical-classification", model=made[-1], batch_size=BATCH, device="cpu")
            contenders[str(file.relative_to(scratch) if file in trees else file)] = partial(
                ratio, partial(classify, batch), bare
            )
            print(
                f"| {file.stem} | {len(taxonomy):,} |", *(f"{x:.2f} |" for x in (60 * minutes, gib, *times)), flush=True
            )
        ratios = medians(contenders, ROUNDS)
    print(*(f"{name}: {own:.2f}x the encoder" for name, own in ratios.items()), sep="\n")
    for size in sorted(steps)[1:]:
        own = medians({"step": partial(ratio, steps[size], steps[min(steps)])}, ROUNDS)["step"]
        print(f"A training step at {size:,} nodes: {own:.2f}x that at {min(steps):,}")


if __name__ == "__main__":
    main()
