"""Count invalid paths in 10,000 generations per taxonomy: `python benchmarks/validity.py TAXONOMY...`.

The models are tiny and random, so they wander over the whole taxonomy; the tokenizers are GPT-2's and T5's,
trained again on the names with a small vocabulary, which makes sampling quick. An output is
valid if its tokens are those that the tokenizer gives a leaf's path, which does not rely on our parser.
"""

import sys
from collections import Counter
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor

VOCABULARY = 1500
MODES: dict[str, tuple[int, dict[str, Any]]] = {  # Prompts per model, and the options.
    "greedy": (1000, {}),
    "sampling": (500, {"do_sample": True, "top_k": 0, "num_return_sequences": 4}),
    "beam search": (249, {"num_beams": 4, "num_return_sequences": 4}),
    "beam sampling": (250, {"num_beams": 2, "do_sample": True, "top_k": 0}),
    "inputs_embeds": (750, {}),
    "assisted": (4, {}),
}


def tiny_model(kind: str, tokenizer: Any) -> Any:
    special = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    if kind == "gpt2":
        config = AutoConfig.for_model(kind, n_embd=8, n_layer=1, n_head=1, initializer_range=0.5, **special)
        return AutoModelForCausalLM.from_config(config).eval()
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 8, "num_layers": 1, "num_heads": 1, "decoder_start_token_id": 0}
    return AutoModelForSeq2SeqLM.from_config(AutoConfig.for_model(kind, **sizes, **special)).eval()


def count(taxonomy: Taxonomy, kind: str, tokenizer: Any) -> Counter[str]:
    texts = [
        gap + " > ".join(taxonomy.path(leaf)) for leaf in taxonomy.is_leaf.nonzero()[0].tolist() for gap in ("", " ")
    ]
    valid = {(*tokens, tokenizer.eos_token_id) for tokens in tokenizer(texts, add_special_tokens=False)["input_ids"]}
    model, processor = tiny_model(kind, tokenizer), TaxonomyLogitsProcessor(taxonomy, tokenizer)
    counts: Counter[str] = Counter()
    for mode, (prompts, options) in MODES.items():
        if mode == "assisted":
            options = {"assistant_model": tiny_model(kind, tokenizer)}
        for ids in torch.randint(200, len(tokenizer), (prompts, 3)).split(1 if mode == "assisted" else 250):
            inputs = (
                {"inputs_embeds": model.get_input_embeddings()(ids)} if mode == "inputs_embeds" else {"inputs": ids}
            )
            inputs["attention_mask"] = torch.ones_like(ids)
            output = model.generate(**inputs, **options, logits_processor=[processor], max_new_tokens=900)
            for row in output[:, 1 if kind == "t5" else 0 if mode == "inputs_embeds" else 3 :].tolist():
                written = row[: [*row, tokenizer.eos_token_id].index(tokenizer.eos_token_id) + 1]
                counts["valid" if tuple(written) in valid else f"invalid in {mode}"] += 1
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
        small = {
            kind: own.train_new_from_iterator(texts, VOCABULARY, show_progress=False)
            for kind, own in tokenizers.items()
        }
        print(file, dict(sum((count(taxonomy, *item) for item in small.items()), Counter[str]())), flush=True)


if __name__ == "__main__":
    main()
