"""Classifies texts with any language model, in one call."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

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

    A score is the summed probability, among valid answers, of the beams that hold the path. With one beam the answer
    is that of greedy `generate` under `TaxonomyLogitsProcessor`, whose options the last four arguments are.

    Args:
        prompt: A text with `{text}` in it.
        max_tokens: Each text is cut to this many tokens before it goes into the prompt.
        chat: Put the prompt into the tokenizer's chat template. By default, if it has one.
    """
    texts = texts if isinstance(texts, str) else list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise HidecError("Expected a list of texts.")
    if "{text}" not in prompt:
        raise HidecError(f"The prompt needs {{text}} where the text goes, but is {prompt!r}.")
    if min(num_beams, batch_size, max_tokens) < 1:
        raise HidecError("num_beams, batch_size and max_tokens must each be 1 or more.")
    if model.training:
        raise HidecError("The model is in training mode, where dropout makes answers random. Call model.eval().")
    grammar = build_grammar(taxonomy, tokenizer, form, leaves_only, max_paths, eos_token_id)
    chat = bool(tokenizer.chat_template) if chat is None else chat
    prompts = [_encode(tokenizer, prompt.replace("{text}", _cut(tokenizer, text, max_tokens)), chat) for text in texts]
    order = sorted(range(len(prompts)), key=lambda row: -len(prompts[row]))
    answers: list[list[dict[str, Any]]] = [[] for _ in prompts]
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        with torch.no_grad():
            stepper = Stepper(model, *_pad([prompts[row] for row in rows], model, grammar.eos))
        for row, beams in zip(rows, beam_search(grammar, stepper, len(rows), num_beams), strict=True):
            answers[row] = _rank(grammar, beams)
    return answers


def _cut(tokenizer: Any, text: str, max_tokens: int) -> str:
    tokens = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    return text if len(tokens) <= max_tokens else tokenizer.decode(tokens[:max_tokens])


def _encode(tokenizer: Any, prompt: str, chat: bool) -> list[int]:
    if chat:
        message = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(message, add_generation_prompt=True, tokenize=False)
    return tokenizer(prompt, add_special_tokens=not chat, verbose=False)["input_ids"] or [tokenizer.eos_token_id]


def _pad(prompts: Sequence[list[int]], model: Any, fill: int) -> tuple[Tensor, Tensor]:
    side = "right" if model.config.is_encoder_decoder else "left"
    rows = [torch.tensor(tokens, device=model.device) for tokens in prompts]
    padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1, padding_side=side)
    return padded.where(padded >= 0, fill), (padded >= 0).long()


def _rank(grammar: TextGrammar, beams: list[Beam]) -> list[dict[str, Any]]:
    """A node that several beams hold, by any spelling or route, is listed once, with the path of the best."""
    answers: dict[str, dict[str, Any]] = {}
    for beam in beams:
        _, ids, paths = grammar.parse(beam.tokens)
        for id_, path in zip(ids, paths, strict=True):
            answer = answers.setdefault(id_, {"id": id_, "label": join_path(path), "path": path, "score": 0.0})
            answer["score"] += math.exp(beam.log_probability)
    return sorted(answers.values(), key=lambda answer: -answer["score"])
