"""Tiny language models and tokenizers, and the plain enumeration of what each form may write."""

import functools
import itertools

import numpy as np
import torch
from support import tiny_t5
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

from constrained_generation import Taxonomy

NAMES = ["Art", "Art history", "Artificial life", "Toys", "Kites", "Shoes", "Other", "a", "ab"]
PROMPTS = ["Label:", "A text about kites. Its label:", "Toys and shoes\n"]
SPECIAL = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}


@functools.cache
def byte_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    options = {"special_tokens": ["<pad>", "</s>", "<s>"], "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    texts = [*NAMES, " > ".join([*NAMES, "POP"]), " | ".join(NAMES)]
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=300, show_progress=False, **options))
    special = {"pad_token": "<pad>", "eos_token": "</s>", "bos_token": "<s>"}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, padding_side="left", **special)


@functools.cache
def language_model(kind, seed=0):
    """Its logits are wider than the tokenizer, and its weights large enough for answers to depend on the prompt."""
    torch.manual_seed(seed)
    shared = {"vocab_size": 320, **SPECIAL}
    if kind == "t5":
        return tiny_t5(320)
    if kind == "bart":
        sizes = dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 32)
        sizes |= dict.fromkeys(["encoder_layers", "decoder_layers"], 1)
        start = {"decoder_start_token_id": 1, "forced_eos_token_id": None}
        model = AutoModelForSeq2SeqLM.from_config(AutoConfig.for_model(kind, init_std=0.5, **sizes, **start, **shared))
        model.generation_config.forced_bos_token_id = 2
        model.final_logits_bias.normal_()
        return model.eval()
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}
    if kind != "gpt2":
        sizes |= {"intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 16}
    if kind == "gemma2":
        sizes |= {"final_logit_softcapping": 2.0, "sliding_window": 8}
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes, **shared)).eval()


def encode(model, prompts, tokenizer=None):
    side = "right" if model.config.is_encoder_decoder else "left"
    options = {"padding": True, "padding_side": side, "return_token_type_ids": False}
    return (tokenizer or byte_tokenizer())(prompts, return_tensors="pt", **options)


def named_taxonomy(seed, size=8, graph=False):
    """Names repeat, but not among siblings, and begin with one another."""
    random = np.random.default_rng(seed)
    while True:
        parents = [random.choice(n, 1 + (graph and n % 2)).tolist() if n > 1 else [] for n in range(size)]
        taxonomy = Taxonomy([f"n{n}" for n in range(size)], random.choice(NAMES, size).tolist(), parents)
        if not taxonomy.twins():
            return taxonomy


def children(taxonomy, node):
    return taxonomy.children_of(np.array([node]))[1].tolist()


def all_routes(taxonomy, leaves_only=True):
    routes = [[node] for node in children(taxonomy, taxonomy.root)]
    for route in routes:
        routes += [[*route, child] for child in children(taxonomy, route[-1])]
    return [route for route in routes if taxonomy.is_leaf[route[-1]] or not leaves_only]


def all_texts(taxonomy, form, leaves_only, max_paths):
    """Every answer that a form allows, written without its grammar."""
    names, routes = taxonomy.names, all_routes(taxonomy, leaves_only)
    if form != "depth_first":
        lists = (c for n in range(1 if form == "path" else max_paths) for c in itertools.permutations(routes, n + 1))
        distinct = [paths for paths in lists if len({route[-1] for route in paths}) == len(paths)]
        return {" | ".join(" > ".join(names[node] for node in route) for route in paths) for paths in distinct}

    texts, waiting = set(), [([], [taxonomy.root], set(), 0)]
    while waiting:
        words, stack, seen, tips = waiting.pop()
        fresh = bool(words) and words[-1] != "POP"
        unseen = [child for child in children(taxonomy, stack[-1]) if child not in seen]
        if fresh or tips < max_paths:
            waiting += [([*words, names[child]], [*stack, child], seen | {child}, tips) for child in unseen]
        if len(stack) > 1 and not (leaves_only and fresh and unseen):
            waiting.append(([*words, "POP"], stack[:-1], seen, tips + fresh))
        if len(stack) == 1 and words:
            texts.add(" > ".join(words))
    return texts


def accepted(grammar):
    """Every token sequence that a grammar accepts. It fails on a dead end."""
    sequences, waiting = [], [([], grammar.start)]
    while waiting:
        tokens, state = waiting.pop()
        if tokens[-1:] == [grammar.eos]:
            sequences.append(tokens)
        else:
            options = grammar.allowed([state])[1].tolist()
            assert options
            waiting += [([*tokens, t], grammar.advance([state], np.array([t]))[0]) for t in options]
    return sequences
