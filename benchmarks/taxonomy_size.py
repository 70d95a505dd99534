"""Cost against the taxonomy's size: `python benchmarks/taxonomy_size.py TEXTS [TAXONOMY...]`.

The synthetic trees have ten children per node, and names of three words from TEXTS. The heads are untrained, so the
beam is always full. Each has random prototypes, the most lexical weights, at random, and its real index of names.
"""

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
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
from modeling_hidec.core.calibration import ScoreWeights
from modeling_hidec.data.examples import read_texts
from modeling_hidec.data.options import TextOptions
from modeling_hidec.evidence.fitting.names import name_index
from modeling_hidec.evidence.fitting.weights import BagOf, Weights, join_weights
from modeling_hidec.evidence.lexicon import feature_keys, to_units
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.lexicon_fit import MOST_WEIGHTS
from modeling_hidec.training.loop import Loop
from modeling_hidec.training.recipes import RECIPES
from modeling_hidec.training.settings import DEFAULT_ENCODER

BATCH = 32
TOKENS = 128
ROUNDS = 9
CHILDREN = 10
NAMES_AT_ONCE = 8192
READ = "import sys; from constrained_generation import Taxonomy; Taxonomy.from_file(sys.argv[1])"

Work = Callable[[], object]


def texts_of_full_length(table: str, tokenizer: Any) -> list[str]:
    """Those of the first rows that have at least `TOKENS` tokens, cut to that many."""
    texts = list(islice(read_texts(table, TextOptions()), 2000))
    rows = tokenizer(texts, truncation=True, max_length=TOKENS)["input_ids"]
    return tokenizer.batch_decode([ids for ids in rows if len(ids) == TOKENS], skip_special_tokens=True)


def write_tree(size: int, words: list[str], file: Path) -> Path:
    paths: list[str] = []
    for node, picks in enumerate(np.random.default_rng(0).integers(len(words), size=(size, 3)).tolist()):
        path = " ".join(words[pick] for pick in picks)
        if node >= CHILDREN:
            path = f"{paths[node // CHILDREN - 1]} > {path}"
        paths.append(path)
    file.write_text("\n".join(paths), "utf-8")
    return file


def add_random_lexicon(model: HierarchicalClassifier, texts: list[str]) -> None:
    """Half of the weights are at the top level, and all are for features of the texts, so lookups find something."""
    taxonomy = model.taxonomy
    random = np.random.default_rng(0)
    idf = to_units(np.ones(len(model.tokenizer)))
    bag_of = BagOf(idf)
    top_nodes = random.choice(taxonomy.layers[0], MOST_WEIGHTS // 2)
    nodes = np.concatenate([top_nodes, random.choice(len(taxonomy), MOST_WEIGHTS // 2)])
    features = random.choice(bag_of(model.tokenize(texts)).features, MOST_WEIGHTS)
    values = random.normal(0, 0.1, MOST_WEIGHTS)
    linear = Weights(feature_keys(taxonomy.first_parents[nodes], features), nodes, values, values)

    names = []
    for start in range(0, len(taxonomy), NAMES_AT_ONCE):
        names += model.tokenize(taxonomy.names[start : start + NAMES_AT_ONCE])
    model.set_lexicon(join_weights(idf, [linear, name_index(names, bag_of)]))


def add_random_prototypes(model: HierarchicalClassifier) -> None:
    width = model.config.hidden_size
    sums = np.random.default_rng(0).standard_normal((len(model.taxonomy) + 1, width), np.float32)
    model.set_prototypes(Prototypes.from_sums(model.taxonomy, np.zeros(width), np.zeros(width), sums))


def build_and_reload(file: Path, encoder: Any, tokenizer: Any, texts: list[str], folder: Path) -> Any:
    """Prints the taxonomy's row of the table, and leaves the model in `folder`."""
    reading = measure([sys.executable, "-c", READ, file])
    taxonomy = Taxonomy.from_file(file)

    start = time.perf_counter()
    model = HiDecForHierarchicalClassification.from_encoder(
        encoder, taxonomy, tokenizer, single_path=True, max_tokens=TOKENS
    )
    building = time.perf_counter() - start
    add_random_lexicon(model, texts)
    add_random_prototypes(model)
    weights = ScoreWeights(lexical_weight=1.0, name_weight=1.0, mass_weight=0.1)
    model.set_calibration(replace(model.calibration, weights=weights))
    saving = seconds(partial(model.save_pretrained, folder))

    start = time.perf_counter()
    loaded = load(folder, "cpu")
    loading = time.perf_counter() - start

    figures = [60 * reading.minutes, reading.peak_gib, building, saving, loading]
    cells = [file.stem, f"{len(taxonomy):,}", *(f"{figure:.2f}" for figure in figures)]
    print(f"| {' | '.join(cells)} |", flush=True)
    return loaded


def training_step(model: HierarchicalClassifier, texts: list[str]) -> Work:
    model.set_lexicon(None)
    model.set_prototypes(None)
    leaves = model.taxonomy.is_leaf.nonzero()[0]
    labels = np.random.default_rng(0).choice(leaves, (BATCH, 1)).tolist()
    corpus = Corpus(model, Labelled(texts, labels))
    loop = Loop(corpus, corpus, RECIPES["full"], Accelerator(), Progress(True), tune=False)
    model.train()
    return partial(loop._step, np.arange(BATCH))


def ratio(work: Work, reference: Work) -> float:
    """Timed one after the other, since a shared machine's speed drifts within a round."""
    return seconds(work) / seconds(reference)


def print_prediction_costs(models: dict[str, Any], encoder: Any, tokenizer: Any, batch: list[str]) -> None:
    inputs = tokenizer(batch, padding=True, truncation=True, max_length=TOKENS, return_tensors="pt")
    encode = partial(torch.no_grad()(encoder), **inputs)
    contenders = {}
    for name, model in models.items():
        classify = pipeline("hierarchical-classification", model=model, batch_size=BATCH, device="cpu")
        contenders[name] = partial(ratio, partial(classify, batch), encode)
    for name, cost in medians(contenders, ROUNDS).items():
        print(f"{name}: {cost:.2f}x the encoder")


def print_training_costs(steps: dict[int, Work]) -> None:
    """`steps` has a training step for each size of taxonomy."""
    sizes = sorted(steps)
    for size in sizes[1:]:
        cost = medians({"step": partial(ratio, steps[size], steps[sizes[0]])}, ROUNDS)["step"]
        print(f"A training step at {size:,} nodes: {cost:.2f}x that at {sizes[0]:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts")
    parser.add_argument("taxonomies", nargs="*", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10**3, 10**4, 10**5, 10**6])
    parser.add_argument("--steps-at", type=int, nargs="*", default=[10**3, 10**5])
    arguments = parser.parse_args()
    keep_allocator_warm()
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
    encoder = AutoModel.from_pretrained(DEFAULT_ENCODER)
    texts = texts_of_full_length(arguments.texts, tokenizer)
    words = sorted(set(re.findall("[a-z]{4,}", " ".join(texts))))
    batch = texts[:BATCH]

    models = {}
    steps = {}
    print("| Taxonomy | Nodes | Read, s | Read, GiB | Build, s | Save, s | Load, s |")
    with tempfile.TemporaryDirectory() as scratch:
        files = {f"tree of {n}": write_tree(n, words, Path(scratch, f"tree of {n}.txt")) for n in arguments.sizes}
        files |= {str(file): file for file in arguments.taxonomies}
        for number, (name, file) in enumerate(files.items()):
            folder = Path(scratch, str(number))
            models[name] = build_and_reload(file, encoder, tokenizer, texts, folder)
            size = len(models[name].taxonomy)
            if size in arguments.steps_at:
                steps[size] = training_step(load(folder, "cpu"), batch)
        print_prediction_costs(models, encoder, tokenizer, batch)
    print_training_costs(steps)


if __name__ == "__main__":
    main()
