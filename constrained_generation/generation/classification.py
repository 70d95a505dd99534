"""Classifies texts with any language model, in one call."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from constrained_generation.errors import HidecError
from constrained_generation.generation.beam_search import Beam, beam_search
from constrained_generation.generation.stepping import Stepper
from constrained_generation.grammars.text_grammars import TextGrammar, build_grammar
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy

PROMPT = "Which category does this text belong to?\n\nText: {text}\n\nCategory:"


def classify(
    model: Any,
    tokenizer: Any,
    taxonomy: Taxonomy,
    texts: Iterable[str],
    *,
    prompt: str = PROMPT,
    num_beams: int = 1,
    batch_size: int = 32,
    max_tokens: int = 384,
    chat: bool | None = None,
    form: str = "path",
    leaves_only: bool = True,
    max_paths: int = 8,
    eos_token_id: int | None = None,
) -> list[list[dict[str, Any]]]:
    """Each text's paths, best first, as `{"id", "label", "path", "score"}`.

    A score is the summed probability, among valid answers, of the beams that hold the path. With
    one beam, the answer is that of greedy `generate` under `TaxonomyLogitsProcessor`. The last four
    arguments are options of that class.

    Args:
        prompt: A text with `{text}` in it.
        max_tokens: Each text is cut to this many tokens before it goes into the prompt.
        chat: Put the prompt into the tokenizer's chat template. By default, if it has one.
    """
    texts = _list_of_texts(texts)
    if "{text}" not in prompt:
        raise HidecError(f"The prompt needs {{text}} where the text goes, but is {prompt!r}.")
    if min(num_beams, batch_size, max_tokens) < 1:
        raise HidecError("num_beams, batch_size and max_tokens must each be 1 or more.")
    if model.training:
        raise HidecError("The model is in training mode, where dropout makes answers random. Call model.eval().")
    grammar = build_grammar(taxonomy, tokenizer, form, leaves_only, max_paths, eos_token_id)
    if chat is None:
        chat = bool(tokenizer.chat_template)

    prompts = []
    for text in texts:
        filled = prompt.replace("{text}", _truncate(tokenizer, text, max_tokens))
        prompts.append(_encode(tokenizer, filled, chat))

    longest_first = sorted(range(len(prompts)), key=lambda row: -len(prompts[row]))
    answers: list[list[dict[str, Any]]] = [[] for _ in prompts]
    for start in range(0, len(prompts), batch_size):
        rows = longest_first[start : start + batch_size]
        input_ids, attention_mask = _pad([prompts[row] for row in rows], model, grammar.eos)
        with torch.no_grad():
            stepper = Stepper(model, input_ids, attention_mask)
        beams_of_rows = beam_search(grammar, stepper, len(rows), num_beams)
        for row, beams in zip(rows, beams_of_rows, strict=True):
            answers[row] = _rank_answers(grammar, beams)
    return answers


def _list_of_texts(texts: Iterable[str]) -> list[str]:
    if not isinstance(texts, str):
        texts = list(texts)
        if all(isinstance(text, str) for text in texts):
            return texts
    raise HidecError("Expected a list of texts.")


def _truncate(tokenizer: Any, text: str, max_tokens: int) -> str:
    tokens = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    return text if len(tokens) <= max_tokens else tokenizer.decode(tokens[:max_tokens])


def _encode(tokenizer: Any, prompt: str, chat: bool) -> list[int]:
    """The prompt's tokens, of which there is at least one."""
    if chat:
        messages = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    tokens = tokenizer(prompt, add_special_tokens=not chat, verbose=False)["input_ids"]
    return tokens or [tokenizer.eos_token_id]


def _pad(prompts: Sequence[list[int]], model: Any, pad_token: int) -> tuple[Tensor, Tensor]:
    """The input ids and the attention mask, both `[rows, length]`."""
    side = "right" if model.config.is_encoder_decoder else "left"
    rows = [torch.tensor(tokens, device=model.device) for tokens in prompts]
    padded = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side=side)
    is_token = padded >= 0
    return padded.where(is_token, pad_token), is_token.long()


def _rank_answers(grammar: TextGrammar, beams: list[Beam]) -> list[dict[str, Any]]:
    """The nodes in one text's beams, best first.

    Several beams may hold a node, by different spellings or routes. It is listed once, with the
    path of the best beam.
    """
    answers: dict[str, dict[str, Any]] = {}
    for beam in beams:
        parsed = grammar.parse(beam.tokens)
        for id_, path in zip(parsed.ids, parsed.paths, strict=True):
            if id_ not in answers:
                answers[id_] = {"id": id_, "label": join_path(path), "path": path, "score": 0.0}
            answers[id_]["score"] += math.exp(beam.log_probability)
    return sorted(answers.values(), key=lambda answer: -answer["score"])
