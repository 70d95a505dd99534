"""Count invalid paths in 10,000 generations per taxonomy.

Run `python benchmarks/validity.py TAXONOMY...`. The models are tiny and random, so they wander over
the whole taxonomy. The tokenizers are GPT-2's and T5's, trained again on the names with a small
vocabulary, which makes sampling quick. An output is valid if its tokens are those that the tokenizer
gives a leaf's path, so the check does not rely on our parser.
"""

import sys
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor

VOCABULARY_SIZE = 1500
FIRST_PROMPT_TOKEN = 200
"""Prompts are random tokens from this one on, which leaves out the special tokens."""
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


def count_answers(taxonomy: Taxonomy, kind: str, tokenizer: Any) -> Counter[str]:
    """How many answers are valid, and how many are not in each mode."""
    valid = valid_answers(taxonomy, tokenizer)
    model = tiny_model(kind, tokenizer)
    processor = TaxonomyLogitsProcessor(taxonomy, tokenizer)
    counts: Counter[str] = Counter()
    for name, mode in MODES.items():
        options = {**mode.options, "logits_processor": [processor]}
        if name == "assisted":
            options["assistant_model"] = tiny_model(kind, tokenizer)
        as_embeddings = name == "inputs_embeds"
        prompts = torch.randint(FIRST_PROMPT_TOKEN, len(tokenizer), (mode.prompts, PROMPT_LENGTH))
        for batch in prompts.split(mode.batch_size):
            for tokens in generate_answers(model, batch, as_embeddings, **options):
                is_valid = without_padding(tokens, tokenizer.eos_token_id) in valid
                counts["valid" if is_valid else f"invalid in {name}"] += 1
    return counts


def main() -> None:
    torch.manual_seed(0)
    tokenizers = {
        "gpt2": AutoTokenizer.from_pretrained("openai-community/gpt2", pad_token="<|endoftext|>"),
        "t5": AutoTokenizer.from_pretrained("google-t5/t5-small"),
    }
    for file in sys.argv[1:]:
        taxonomy = Taxonomy.from_file(file)
        texts = [f"{name} > {name}" for name in taxonomy.names]
        counts: Counter[str] = Counter()
        for kind, tokenizer in tokenizers.items():
            small = tokenizer.train_new_from_iterator(texts, VOCABULARY_SIZE, show_progress=False)
            counts += count_answers(taxonomy, kind, small)
        print(file, dict(counts), flush=True)


if __name__ == "__main__":
    main()
