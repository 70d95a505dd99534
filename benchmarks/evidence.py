"""Every set in each setting, beside its plain rival: `python benchmarks/evidence.py DATA`.

No model takes a gradient step, and the embeddings are cached, so a second run is quick. The settings are:

    names       `init` on the names alone. The rival takes the nearest leaf, spelt "name, parent's name".
    synonyms    `init` on the names and synonyms. The rival adds a leaf's mean direction and its best match of letters.
    20, 60, ... That many random rows, or `all`. The rival is the better of a logistic regression and the nearest
                mean of a leaf's spelling and rows.
    unlabelled  `init --unlabelled` on the training texts. `unlabelled+60` then trains on 60 rows from there.

A setting that ends in `-typos` is scored on texts with one typo each.
"""

import argparse
import json
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from cached_encoder import cache_embeddings
from data_sets import Split, read_split, taxonomy_of
from harness import quieten_transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from typos import with_typos

from constrained_generation import Taxonomy
from constrained_generation.arrays import Floats
from modeling_hidec import HiDecForHierarchicalClassification, hierarchical_metrics, init, train
from modeling_hidec.evidence.prototypes import unit
from modeling_hidec.progress import Progress
from modeling_hidec.training.language import default_encoder

SETTINGS = "names,synonyms,20,60,200,all,all-typos"
REGRESSION_COST = 100
"""Embeddings of length 1 need a weak penalty."""


class Bench:
    """One set, with the rows that it is scored on."""

    def __init__(self, data: Path, split: str, rows: int | None, scratch: Path, encoder: str | None = None) -> None:
        self.data = data
        self.scratch = scratch
        self.taxonomy = Taxonomy.from_file(taxonomy_of(data))
        self.test = sample(read_split(data, split), rows, seed=0)
        self.encoder = encoder or default_encoder(self.test.texts, self.taxonomy, Progress(quiet=True))
        self._models: dict[tuple[str, int], Any] = {}

    @cached_property
    def plain(self) -> Any:
        return HiDecForHierarchicalClassification.from_encoder(self.encoder, self.taxonomy, decoder_heads=1)

    @cached_property
    def train(self) -> Split:
        return read_split(self.data, "train")

    @cached_property
    def synonyms(self) -> Taxonomy | None:
        file = self.data / "taxonomy_with_synonyms.csv"
        return Taxonomy.from_file(file) if file.exists() else None

    def has(self, setting: str) -> bool:
        if setting.startswith("synonyms"):
            return self.synonyms is not None
        return setting.startswith("names") or (self.data / "train.jsonl.gz").exists()

    def scores(self, setting: str, recipe: str, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """hidec's and the rival's."""
        told, _, typos = setting.partition("-")
        texts = with_typos(self.test.texts) if typos else self.test.texts
        if (told, seed) not in self._models:
            self._models[told, seed] = self.fit(told, recipe, seed)
        rivals = [self._score([[path] for path in paths]) for paths in self._rivals(told, seed, texts)]
        return self.score(self._models[told, seed], texts), max(rivals, key=lambda scores: scores["exact_match"])

    def score(self, model: Any, texts: list[str]) -> dict[str, Any]:
        """`texts` stand for the test rows."""
        return self._score([[answer["path"] for answer in answers] for answers in model.predict(texts)])

    def fit(self, told: str, recipe: str, seed: int, rows: Split | None = None) -> Any:
        folder = self.scratch / f"{told}-{seed}"
        taxonomy = self.taxonomy if told == "names" else self.synonyms or self.taxonomy
        pairs = list(zip(*(rows or self._rows(told, seed)), strict=True))
        options: dict[str, Any] = {"encoder": self.encoder}
        if "+" in told:
            options = {"start_from": self.fit("unlabelled", recipe, 0).folder}
        options |= {"quiet": True, "overwrite": True}
        if pairs:
            return train(pairs, folder, taxonomy=taxonomy, recipe=recipe, epochs=0, **options)
        return init(taxonomy, folder, unlabelled=self.train.texts if told == "unlabelled" else None, **options)

    def _score(self, answers: list[list[list[str]]]) -> dict[str, Any]:
        return hierarchical_metrics(self.taxonomy, self.test.labels, answers)

    def _rows(self, told: str, seed: int) -> Split:
        size = told.rpartition("+")[2]
        if size == "all" or size.isdecimal():
            return sample(self.train, None if size == "all" else int(size), seed)
        return Split([], [])

    def _rivals(self, told: str, seed: int, texts: list[str]) -> list[list[list[str]]]:
        """Each rival's path for each text."""
        embed = self.plain.embed_texts
        vectors = embed(texts)
        if told == "synonyms" and self.synonyms:
            scores = self._synonym_scores(self.synonyms, texts, vectors)
            best = np.where(self.synonyms.is_leaf[:-1], scores, -np.inf).argmax(1).tolist()
            return [list(map(self.synonyms.path, best))]
        leaves = [self.taxonomy.path(leaf) for leaf in self.taxonomy.is_leaf.nonzero()[0].tolist()]
        spelt = embed([", ".join(dict.fromkeys(path[::-1][:2])) for path in leaves])
        sums: dict[str, Any] = dict(zip(map(json.dumps, leaves), spelt, strict=True))
        rivals = []
        if (rows := self._rows(told, seed)).texts:
            classes = [json.dumps(paths[0]) for paths in rows.labels]
            row_vectors = embed(rows.texts)
            rivals.append(LogisticRegression(C=REGRESSION_COST).fit(row_vectors, classes).predict(vectors))
            for own, vector in zip(classes, row_vectors, strict=True):
                sums[own] = sums.get(own, 0) + vector
        rivals.append(np.array(list(sums))[(vectors @ unit(np.array(list(sums.values()))).T).argmax(1)])
        return [list(map(json.loads, answers)) for answers in rivals]

    def _synonym_scores(self, taxonomy: Taxonomy, texts: list[str], vectors: Floats) -> Floats:
        by_node = [[name, *synonyms] for name, synonyms in zip(taxonomy.names, taxonomy.synonyms, strict=True)]
        entries = [entry for own in by_node for entry in own]
        starts = np.cumsum([0, *map(len, by_node[:-1])])
        embedded = self.plain.embed_texts(entries)
        centre = 0.8 * embedded.mean(0)
        means = unit(np.add.reduceat(unit(embedded - centre), starts))
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), dtype=np.float32).fit(entries)
        matches = (letters.transform(texts) @ letters.transform(entries).T).toarray()
        return unit(vectors - centre) @ means.T + np.maximum.reduceat(matches, starts, axis=1)


def sample(rows: Split, count: int | None, seed: int) -> Split:
    picks = np.random.default_rng(seed).permutation(len(rows.texts))[:count]
    return Split([rows.texts[row] for row in picks], [rows.labels[row] for row in picks])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", help="their names (default: all that have the split)")
    parser.add_argument("--settings", default=SETTINGS)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--rows", type=int, help="score a sample of this many rows")
    parser.add_argument("--seeds", type=int, default=1, help="the mean over this many draws of the training rows")
    parser.add_argument("--metric", default="exact_match")
    parser.add_argument("--encoder")
    parser.add_argument("--recipe", choices=("fast", "instant"), default="fast")
    parser.add_argument("--cache", type=Path, default=Path("embeddings.sqlite"))
    arguments = parser.parse_args()
    quieten_transformers()
    cache_embeddings(arguments.cache)
    with_split = sorted(file.parent.name for file in arguments.data.glob(f"*/{arguments.split}.jsonl.gz"))
    settings = arguments.settings.split(",")
    print(f"{arguments.metric}: hidec (rival)\n\n| Set | {' | '.join(settings)} |\n{'|---' * (1 + len(settings))}|")
    for name in arguments.sets.split(",") if arguments.sets else with_split:
        with TemporaryDirectory() as scratch:
            bench = Bench(arguments.data / name, arguments.split, arguments.rows, Path(scratch), arguments.encoder)
            cells = [cell(bench, setting, arguments) if bench.has(setting) else "" for setting in settings]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def cell(bench: Bench, setting: str, arguments: argparse.Namespace) -> str:
    seeds = range(arguments.seeds if any(map(str.isdigit, setting)) else 1)
    runs = [bench.scores(setting, arguments.recipe, seed) for seed in seeds]
    ours, rival = np.mean([[own[arguments.metric] for own in run] for run in runs], axis=0)
    return f"{ours:.1f} ({rival:.1f})"


if __name__ == "__main__":
    main()
