"""Rules and crosswalks, on a data set whose rows each have one leaf, such as naics.

python benchmarks/crosswalk.py map DATA      `hidec map` against a cosine of names
python benchmarks/crosswalk.py split DATA    `hidec update` with a concordance and without
python benchmarks/crosswalk.py speed DATA --model MODEL    100,000 rules against none
"""

import argparse
import csv
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from data_sets import read_split, taxonomy_of

from constrained_generation import Taxonomy
from constrained_generation.labels.path_text import join_path
from modeling_hidec import init, map_taxonomy, predict, train, update
from modeling_hidec.storage.opening import open_model

CATEGORIES = 200
PRODUCTS = 6
RULES = 100_000

Texts = dict[tuple[str, ...], list[str]]


def texts_by_leaf(data: Path, split: str) -> Texts:
    rows = read_split(data, split)
    texts: Texts = defaultdict(list)
    for text, [path] in zip(rows.texts, rows.labels, strict=True):
        texts[tuple(path)].append(text)
    return texts


def measure_map(data: Path, scratch: Path, seed: int) -> None:
    """In the old edition a leaf stands right below its top level, and is named by one of its index entries.

    Its other entries are its products: some for `map` to read, and some to classify afterwards. Each fifth category
    holds the products of two leaves.
    """
    random = np.random.default_rng(seed)
    taxonomy = Taxonomy.from_file(taxonomy_of(data))
    model = init(taxonomy, scratch / "model", quiet=True)
    texts = texts_by_leaf(data, "train")
    leaves = [leaf for leaf, own in texts.items() if len(own) > 2 * PRODUCTS]
    leaves = [leaves[position] for position in random.permutation(len(leaves))]
    truth: dict[str, list[tuple[str, ...]]] = {}
    read, unread = [], []
    for number in range(CATEGORIES):
        held = [leaves.pop() for _ in range(1 if number % 5 else 2)]
        entries = [random.permutation(texts[leaf]).tolist() for leaf in held]
        category = join_path([held[0][0], " and ".join(own.pop() for own in entries)])
        truth[category] = held
        for leaf, own in zip(held, entries, strict=True):
            read += [{"text": text, "label": category} for text in own[:PRODUCTS]]
            unread += [({"text": text, "old": category}, list(leaf)) for text in own[PRODUCTS : PRODUCTS + 3]]
    old = Taxonomy.from_paths(truth)

    candidates = np.flatnonzero(taxonomy.is_leaf).tolist()
    names = model.embed_texts([taxonomy.names[node] for node in candidates])
    cosines = model.embed_texts([old.names[old.index(category)] for category in truth]) @ names.T
    nearest = [taxonomy.ids[candidates[position]] for position in cosines.argmax(1)]
    crosswalks: dict[str, Any] = {
        "No rules": None,
        "Cosine of names": [{"old": own, "label": label} for own, label in zip(truth, nearest, strict=True)],
        "map, from names": map_taxonomy(old, model, quiet=True),
        "map, with products": map_taxonomy(old, model, examples=read, quiet=True),
    }
    print(
        "| Crosswalk | First candidate right | Rule holds all true leaves | Unread products right |\n|---|---|---|---|"
    )
    for title, rules in crosswalks.items():
        answers = model.predict([row for row, _ in unread], rules=rules)
        right = np.mean([bool(own) and own[0]["path"] == leaf for own, (_, leaf) in zip(answers, unread, strict=True)])
        own_rules = [rule for rule in rules or () if rule["old"] in truth]
        first = [rule.get("# candidate 1", rule["label"]) in map(join_path, truth[rule["old"]]) for rule in own_rules]
        holds = [all(_lies_in(leaf, rule["label"]) for leaf in truth[rule["old"]]) for rule in own_rules]
        shares = [f"{100 * np.mean(own):.1f}" if own else "" for own in (first, holds)]
        print(f"| {title} | {' | '.join(shares)} | {100 * right:.1f} |")


def _lies_in(leaf: tuple[str, ...], labels: str) -> bool:
    return any(join_path(leaf[:depth]) in labels.split(" | ") for depth in range(1, len(leaf) + 1))


def measure_split(data: Path, scratch: Path, split: str) -> None:
    """The old edition joins two leaves below each parent that has more, and divides each 25th other leaf."""
    taxonomy = Taxonomy.from_file(taxonomy_of(data))
    texts = texts_by_leaf(data, "train")
    families = defaultdict(list)
    for leaf in sorted(tuple(taxonomy.path(node)) for node in np.flatnonzero(taxonomy.is_leaf).tolist()):
        families[leaf[:-1]].append(leaf)
    pairs = [own[:2] for own in families.values() if len(own) > 2]
    olds = {leaf: [(*leaf[:-1], f"Joined {number}")] for number, pair in enumerate(pairs) for leaf in pair}
    kinds = dict.fromkeys(olds, "Split")
    for leaf in [leaf for leaf in sorted(texts) if leaf not in olds][::25]:
        olds[leaf] = [(*leaf[:-1], f"{leaf[-1]}, part {part}") for part in "AB"]
        kinds[leaf] = "Merged"
    olds = {leaf: olds.get(leaf, [leaf]) for own in families.values() for leaf in own}
    rows = [(text, [olds[leaf][at % len(olds[leaf])]]) for leaf, own in texts.items() for at, text in enumerate(own)]
    edition = Taxonomy.from_paths(path for own in olds.values() for path in own)
    old = train(rows, scratch / "old", taxonomy=edition, recipe="instant", quiet=True)

    concordance = [{"old": join_path(path), "new": join_path(leaf)} for leaf, own in olds.items() for path in own]
    tests = [(text, leaf) for leaf, own in texts_by_leaf(data, split).items() for text in own]
    inputs = [{"text": text, "old": join_path(olds[leaf][0])} for text, leaf in tests]
    plain, _ = update(old, taxonomy, scratch / "plain", quiet=True)
    mapped, _ = update(old, taxonomy, scratch / "mapped", mapping=concordance, quiet=True)
    runs = {"update": (plain, None), "update --mapping": (mapped, None), "and --rules": (mapped, concordance)}
    print("| Rows right, whose leaf was | Split | Merged | Unchanged |\n|---|---|---|---|")
    for title, (model, rules) in runs.items():
        right = defaultdict(list)
        for own, (_, leaf) in zip(model.predict(inputs, rules=rules), tests, strict=True):
            right[kinds.get(leaf, "Unchanged")].append(bool(own) and own[0]["path"] == list(leaf))
        shares = [
            f"{100 * np.mean(right[kind]):.1f} of {len(right[kind])}" for kind in ("Split", "Merged", "Unchanged")
        ]
        print(f"| {title} | {' | '.join(shares)} |")


def measure_speed(data: Path, scratch: Path, folder: Path, rows: int) -> None:
    """A fifth of the rules are prefixes, and half narrow a row to a top level. The time includes reading them."""
    model = open_model(folder)
    test = read_split(data, "test")
    paths = [test.labels[row % len(test.texts)][0] for row in range(RULES)]
    rules = [
        (f"sku-{row}" + ("-x" if row % 5 else "-*"), join_path(own[: 1 if row % 2 else None]))
        for row, own in enumerate(paths)
    ]
    _write(scratch / "rules.csv", [("sku", "label"), *rules])
    skus: dict[str, Any] = {
        "No rules": None,
        "Rules, none of which matches": [f"item-{row}" for row in range(rows)],
        "Each row is fixed": [f"sku-{2 * row % RULES}-x" for row in range(rows)],
        "Each row is narrowed": [f"sku-{(2 * row + 1) % RULES}-x" for row in range(rows)],
    }
    print(f"| {rows:,} rows | CPU seconds |\n|---|---|")
    predict(model, test.texts, quiet=True)  # The model builds its tables on first use.
    for title, own in skus.items():
        texts = [f"{test.texts[(2 * row + 1) % RULES % len(test.texts)]} {row}" for row in range(rows)]
        _write(scratch / "rows.csv", [("text", "sku"), *zip(texts, own or ["item"] * rows, strict=True)])
        start = time.process_time()
        predict(model, scratch / "rows.csv", scratch / "out.jsonl", rules=own and scratch / "rules.csv", quiet=True)
        print(f"| {title} | {time.process_time() - start:.1f} |")


def _write(file: Path, rows: list[tuple[str, str]]) -> None:
    with file.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["map", "split", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, help="for speed: a model of the data set")
    parser.add_argument("--rows", type=int, default=RULES, help="for speed")
    parser.add_argument("--seed", type=int, default=1, help="for map; its constants were chosen with 0")
    parser.add_argument("--split", default="test", help="for split")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if given.what == "map":
            measure_map(given.data, Path(scratch), given.seed)
        elif given.what == "split":
            measure_split(given.data, Path(scratch), given.split)
        else:
            measure_speed(given.data, Path(scratch), given.model, given.rows)


if __name__ == "__main__":
    main()
