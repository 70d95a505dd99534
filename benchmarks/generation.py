"""Constrained generation: its speed beside other libraries, its validity, and what a shortlist adds."""

import json
import resource
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from data_sets import read_split
from harness import read_taxonomy, run_command
from timing import RSS_UNITS_PER_GIB, keep_allocator_warm, medians, seconds
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import constrained_generation
from constrained_generation import Taxonomy, TaxonomyLogitsProcessor, to_gbnf, to_json_schema
from constrained_generation.generation.shortlists import SHORTLIST_SIZE, Shortlist, menus_of
from constrained_generation.labels.lookup import Lookup
from modeling_hidec import load

GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"
ROUNDS = 3
BATCH_SIZE = 32
CHILDREN = 10
WORDS_PER_NAME = 3
VOCABULARY_SIZE = 1500
PROMPT_LENGTH = 3


class Mode(NamedTuple):
    """One way to call `generate`."""

    prompts: int
    """How many each model gets."""
    options: dict[str, Any]
    batch_size: int = 250


MODES = {
    "greedy": Mode(1000, {}),
    "sampling": Mode(500, {"do_sample": True, "top_k": 0, "num_return_sequences": 4}),
    "beam search": Mode(249, {"num_beams": 4, "num_return_sequences": 4}),
    "beam sampling": Mode(250, {"num_beams": 2, "do_sample": True, "top_k": 0}),
    "inputs_embeds": Mode(750, {}),
    "assisted": Mode(4, {}, batch_size=1),
}


def load_tokenizers() -> dict[str, Any]:
    """By model type."""
    return {
        "gpt2": AutoTokenizer.from_pretrained(GPT2, pad_token="<|endoftext|>"),
        "t5": AutoTokenizer.from_pretrained(T5),
    }


def masking(data: Path) -> None:
    """Milliseconds to mask one step of 128 rows, beside the peers. It needs the `bench` extra.

    The rows follow random paths in GPT-2's tokens. The grammar libraries may change the scores in place, which saves
    them a copy.
    """
    from masking_peers import compare

    keep_allocator_warm()
    times = compare(read_taxonomy(data), load_tokenizers()["gpt2"])
    for name, milliseconds in times.items():
        print(f"{name}: {milliseconds:.2f} ms ({milliseconds / times['hidec']:.2f}x)")


def classify(data: Path) -> None:
    """`classify` beside constrained `generate`, on t5-small and the first 32 test texts.

    Both times include building the constraint and encoding the texts. That shared work is also timed alone, and
    subtracted to give the decoding time.
    """
    keep_allocator_warm()
    model = AutoModelForSeq2SeqLM.from_pretrained(T5)
    texts = read_split(data, "test").texts[:BATCH_SIZE]
    print(compare_decoding(model, load_tokenizers()["t5"], read_taxonomy(data), texts))


def compare_decoding(model: Any, tokenizer: Any, taxonomy: Taxonomy, texts: list[str]) -> str:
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
        found = constrained_generation.classify(
            model, tokenizer, taxonomy, texts, prompt="{text}", batch_size=BATCH_SIZE
        )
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


def build(data: Path, *, labels: int = 100_000) -> None:
    """Time and memory to build the constraint for a synthetic tree, whose names are made of the set's words."""
    taxonomy = synthetic_tree(read_taxonomy(data), labels)
    tokenizers = load_tokenizers().values()
    before = peak_gib()
    for tokenizer in tokenizers:
        TaxonomyLogitsProcessor(taxonomy, tokenizer)
    print(f"Peak memory: {peak_gib():.2f} GiB for the whole process, of which {before:.2f} before building")

    for tokenizer in tokenizers:
        construct = partial(TaxonomyLogitsProcessor, taxonomy, tokenizer)
        tokenise = partial(tokenizer, list(taxonomy.names))
        contenders = {"build": partial(seconds, construct), "tokenise": partial(seconds, tokenise)}
        times = medians(contenders, ROUNDS)
        print(
            f"{tokenizer.name_or_path}: {times['build']:.2f} s, "
            f"{times['build'] / times['tokenise']:.2f}x the time to tokenise the bare names"
        )


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_UNITS_PER_GIB


def synthetic_tree(source: Taxonomy, labels: int) -> Taxonomy:
    words = sorted({word for name in source.names for word in name.split()})
    picks = np.random.default_rng(0).integers(len(words), size=(labels, WORDS_PER_NAME))
    names = [" ".join(words[pick] for pick in row) for row in picks]
    ids = [str(node) for node in range(labels)]
    parents = [[node // CHILDREN - 1] if node >= CHILDREN else [] for node in range(labels)]
    return Taxonomy(ids, names, parents)


def validity(data: Path) -> None:
    """Count the invalid paths in 10,000 generations.

    The models are tiny and random, so they wander over the whole taxonomy. The tokenizers are GPT-2's and T5's, trained
    again on the names with a small vocabulary, which makes sampling quick. An output is valid if its tokens are those
    that the tokenizer gives a leaf's path, so the check does not rely on our parser.
    """
    torch.manual_seed(0)
    taxonomy = read_taxonomy(data)
    texts = [f"{name} > {name}" for name in taxonomy.names]
    counts: Counter[str] = Counter()
    for kind, tokenizer in load_tokenizers().items():
        small = tokenizer.train_new_from_iterator(texts, VOCABULARY_SIZE, show_progress=False)
        counts += count_answers(taxonomy, kind, small)
    print(dict(counts))


def count_answers(taxonomy: Taxonomy, kind: str, tokenizer: Any) -> Counter[str]:
    """How many answers are valid, and how many are not in each mode."""
    valid = valid_answers(taxonomy, tokenizer)
    model = tiny_model(kind, tokenizer)
    processor = TaxonomyLogitsProcessor(taxonomy, tokenizer)
    first_plain_token = max(tokenizer.all_special_ids) + 1
    counts: Counter[str] = Counter()
    for name, mode in MODES.items():
        options = {**mode.options, "logits_processor": [processor]}
        if name == "assisted":
            options["assistant_model"] = tiny_model(kind, tokenizer)
        as_embeddings = name == "inputs_embeds"
        prompts = torch.randint(first_plain_token, len(tokenizer), (mode.prompts, PROMPT_LENGTH))
        for batch in prompts.split(mode.batch_size):
            for tokens in generate_answers(model, batch, as_embeddings, **options):
                is_valid = without_padding(tokens, tokenizer.eos_token_id) in valid
                counts["valid" if is_valid else f"invalid in {name}"] += 1
    return counts


def tiny_model(kind: str, tokenizer: Any) -> Any:
    """`kind` is `gpt2` or `t5`."""
    vocabulary = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    if kind == "gpt2":
        sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1}
        config = AutoConfig.for_model(kind, initializer_range=0.5, **sizes, **vocabulary)
        return AutoModelForCausalLM.from_config(config).eval()
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 8, "num_layers": 1, "num_heads": 1}
    config = AutoConfig.for_model(kind, decoder_start_token_id=0, **sizes, **vocabulary)
    return AutoModelForSeq2SeqLM.from_config(config).eval()


def valid_answers(taxonomy: Taxonomy, tokenizer: Any) -> set[tuple[int, ...]]:
    """The tokens of each leaf's path and the end of the sequence, with and without a first space."""
    texts = []
    for leaf in np.flatnonzero(taxonomy.is_leaf).tolist():
        path = " > ".join(taxonomy.path(leaf))
        texts += [path, " " + path]
    encoded = tokenizer(texts, add_special_tokens=False)["input_ids"]
    return {(*tokens, tokenizer.eos_token_id) for tokens in encoded}


def generate_answers(
    model: Any,
    prompts: Tensor,
    as_embeddings: bool,
    **options: Any,
) -> list[list[int]]:
    """The tokens that the model writes after `[rows, PROMPT_LENGTH]` prompts."""
    if as_embeddings:
        inputs = {"inputs_embeds": model.get_input_embeddings()(prompts)}
        answer_start = 0
    else:
        inputs = {"inputs": prompts}
        answer_start = PROMPT_LENGTH
    if model.config.is_encoder_decoder:
        answer_start = 1
    mask = torch.ones_like(prompts)
    output = model.generate(**inputs, attention_mask=mask, max_new_tokens=900, **options)
    return output[:, answer_start:].tolist()


def without_padding(tokens: list[int], eos: int) -> tuple[int, ...]:
    if eos in tokens:
        return tuple(tokens[: tokens.index(eos) + 1])
    return tuple(tokens)


def llama(data: Path, llama_server: str, *, samples: int = 1000) -> None:
    """Whether the exported constraints hold in llama.cpp, whose program `llama-server` is started on loopback.

    Its model is tiny and random, so only the constraint can make its answers valid. Besides the set's taxonomy there is
    one with quotes, backslashes, other scripts and a node with two parents.
    """
    from llama_peer import AWKWARD, all_paths, print_counts, running_server, sample, write_model

    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "tiny.gguf")
        write_model(model)
        with running_server(llama_server, model) as address:
            for name, taxonomy in {"awkward names": AWKWARD, data.name: read_taxonomy(data)}.items():
                valid = all_paths(taxonomy)
                texts = sample(address, samples, grammar=to_gbnf(taxonomy))
                print_counts(f"{name}, GBNF", [text.removeprefix(" ") for text in texts], valid)
                texts = sample(address, samples // 10, json_schema=to_json_schema(taxonomy))
                print_counts(f"{name}, JSON schema", [json.loads(text)["label"] for text in texts], valid)


def shortlists(
    data: Path,
    *rankers: str,
    model: str = "google/flan-t5-base",
    split: str = "test",
    rows: int = 200,
    size: int = SHORTLIST_SIZE,
) -> None:
    """Whether a shortlist helps a language model. A ranker is a hidec model's folder, or `names`, the default.

    For each, this scores the shortlist's own first choice, and the language model's choice from it. The share of
    shortlists that hold the right label is the most that any could get.
    """
    taxonomy = read_taxonomy(data)
    all_texts, labels = read_split(data, split)
    picks = np.random.default_rng(0).permutation(len(all_texts))[:rows]
    texts = [all_texts[row] for row in picks]
    lookup = Lookup(taxonomy)
    gold = [taxonomy.ids[lookup.find(labels[row][0])] for row in picks]

    is_seq2seq = AutoConfig.from_pretrained(model).is_encoder_decoder
    network = (AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM).from_pretrained(model)
    choose = partial(constrained_generation.classify, network, AutoTokenizer.from_pretrained(model), taxonomy, texts)
    for name in rankers or ["names"]:
        ranker: Shortlist = "names" if name == "names" else load(name)
        menus = menus_of(taxonomy, texts, ranker, size, leaves_only=True)
        candidates = [[taxonomy.ids[node] for node in menu.nodes.values() if node is not None] for menu in menus]
        pairs = list(zip(candidates, gold, strict=True))
        print_share(f"{name}: in the shortlist", [right in ids for ids, right in pairs])
        print_share(f"{name}: first in the shortlist", [ids[:1] == [right] for ids, right in pairs])
        print_outcome(f"{name}: the language model's choice", choose(shortlist=candidates), gold)
    print_outcome("Without a shortlist", choose(), gold)


def print_share(title: str, outcomes: list[bool]) -> None:
    print(f"{title}: {np.mean(outcomes):.1%} of {len(outcomes)} rows", flush=True)


def print_outcome(title: str, answers: list[list[dict[str, str]]], gold: list[str]) -> None:
    chosen = [[answer["id"] for answer in row[:1]] for row in answers]
    print_share(f"{title}, right", [ids == [right] for ids, right in zip(chosen, gold, strict=True)])
    print_share(f"{title}, no answer", [not ids for ids in chosen])


if __name__ == "__main__":
    run_command(__doc__, masking, classify, build, validity, llama, shortlists)
