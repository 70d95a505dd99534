"""Does a shortlist help a language model? `python benchmarks/shortlists.py SET_FOLDER [RANKER...]`

A RANKER is a hidec model's folder, or `names`. For each, this scores the shortlist's own first choice, and the
language model's choice from it. The share of shortlists that hold the right label is the most that any could get.
"""

import argparse
from pathlib import Path

import numpy as np
from data_sets import read_split, taxonomy_of
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from constrained_generation import Taxonomy, classify
from constrained_generation.generation.shortlists import SHORTLIST_SIZE, Shortlist, menus_of
from constrained_generation.labels.lookup import Lookup
from modeling_hidec import load


def print_share(title: str, outcomes: list[bool]) -> None:
    print(f"{title}: {np.mean(outcomes):.1%} of {len(outcomes)} rows", flush=True)


def print_outcome(title: str, answers: list[list[dict[str, str]]], gold: list[str]) -> None:
    chosen = [[answer["id"] for answer in row[:1]] for row in answers]
    print_share(f"{title}, right", [ids == [right] for ids, right in zip(chosen, gold, strict=True)])
    print_share(f"{title}, no answer", [not ids for ids in chosen])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rankers", nargs="*", default=["names"])
    parser.add_argument("--model", default="google/flan-t5-base")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--size", type=int, default=SHORTLIST_SIZE)
    arguments = parser.parse_args()
    taxonomy = Taxonomy.from_file(taxonomy_of(arguments.data))
    split = read_split(arguments.data, arguments.split)
    rows = np.random.default_rng(0).permutation(len(split.texts))[: arguments.rows]
    texts = [split.texts[row] for row in rows]
    lookup = Lookup(taxonomy)
    gold = [taxonomy.ids[lookup.find(split.labels[row][0])] for row in rows]

    is_seq2seq = AutoConfig.from_pretrained(arguments.model).is_encoder_decoder
    model = (AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM).from_pretrained(arguments.model)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    for name in arguments.rankers:
        ranker: Shortlist = "names" if name == "names" else load(name)
        menus = menus_of(taxonomy, texts, ranker, arguments.size, leaves_only=True)
        shortlists = [[taxonomy.ids[node] for node in menu.nodes.values() if node is not None] for menu in menus]
        pairs = list(zip(shortlists, gold, strict=True))
        print_share(f"{name}: in the shortlist", [right in ids for ids, right in pairs])
        print_share(f"{name}: first in the shortlist", [ids[:1] == [right] for ids, right in pairs])
        answers = classify(model, tokenizer, taxonomy, texts, shortlist=shortlists)
        print_outcome(f"{name}: the language model's choice", answers, gold)
    print_outcome("Without a shortlist", classify(model, tokenizer, taxonomy, texts), gold)


if __name__ == "__main__":
    main()
