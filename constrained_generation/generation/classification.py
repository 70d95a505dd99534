"""Classifies texts with any language model, in one call."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from constrained_generation.errors import HidecError
from constrained_generation.generation.beam_search import Beam, beam_search
from constrained_generation.generation.shortlists import (
    CHOOSE_ONE,
    CHOOSE_SEVERAL,
    SHORTLIST_SIZE,
    Menu,
    Shortlist,
    list_of_texts,
    menus_of,
)
from constrained_generation.generation.stepping import Stepper
from constrained_generation.grammars.text_grammars import TextGrammar, build_grammar
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy

PROMPT = "Which category does this text belong to?\n\nText: {text}\n\nCategory:"

Answer = dict[str, Any]


def classify(
    model: Any,
    tokenizer: Any,
    taxonomy: Taxonomy,
    texts: Iterable[str],
    *,
    shortlist: Shortlist | None = None,
    shortlist_size: int = SHORTLIST_SIZE,
    prompt: str | None = None,
    num_beams: int = 1,
    batch_size: int = 32,
    max_tokens: int = 384,
    chat: bool | None = None,
    form: str = "path",
    leaves_only: bool = True,
    max_paths: int = 8,
    eos_token_id: int | None = None,
) -> list[list[Answer]]:
    """Each text's paths, best first, as `{"id", "label", "path", "score"}`.

    A score is the summed probability, among valid answers, of the beams that hold the path. With
    one beam, the answer is that of greedy `generate` under `TaxonomyLogitsProcessor`, without the
    penalties in the model's generation config. The last four arguments are options of that class.

    Args:
        shortlist: Where each text's candidates come from: a hidec model, `"names"` for a search of
            the labels' own words, or a list of labels per text. The prompt shows them, and the answer
            is among them, or is empty for "None of these". Without one the model sees no label.
        shortlist_size: How many candidates a model or the search gives. They lengthen the prompt beyond `max_tokens`.
        prompt: A text with `{text}` in it, and `{options}` for a shortlist.
        max_tokens: Each text is cut to this many tokens before it goes into the prompt.
        chat: Put the prompt into the tokenizer's chat template. By default, if it has one.
    """
    texts = list_of_texts(texts)
    prompt = _checked_prompt(prompt, shortlist is not None, form)
    if min(num_beams, batch_size, max_tokens) < 1:
        raise HidecError("num_beams, batch_size and max_tokens must each be 1 or more.")
    if model.training:
        raise HidecError("The model is in training mode, where dropout makes answers random. Call model.eval().")
    if chat is None:
        chat = bool(tokenizer.chat_template)
    grammar_of = partial(
        build_grammar,
        tokenizer=tokenizer,
        form=form,
        leaves_only=leaves_only,
        max_paths=max_paths,
        eos_token_id=eos_token_id,
    )
    cut_texts = [_truncate(tokenizer, text, max_tokens) for text in texts]
    if shortlist is None:
        menus = []
        whole = grammar_of(taxonomy)
        questions = [prompt.replace("{text}", text) for text in cut_texts]
    else:
        menus = menus_of(taxonomy, texts, shortlist, shortlist_size, leaves_only)
        questions = [menu.fill(prompt, text) for menu, text in zip(menus, cut_texts, strict=True)]
    prompts = [_encode(tokenizer, question, chat) for question in questions]

    answers: list[list[Answer]] = [[] for _ in texts]
    for rows in _batches(prompts, batch_size):
        grammars = [grammar_of(_flat_taxonomy(menus[row])) if menus else whole for row in rows]
        with torch.no_grad():
            stepper = Stepper(model, *_pad([prompts[row] for row in rows], model, grammars[0].eos))
        for row, grammar, beams in zip(rows, grammars, beam_search(grammars, stepper, num_beams), strict=True):
            ranked = _rank_answers(grammar, beams)
            answers[row] = _chosen_labels(taxonomy, menus[row], ranked) if menus else ranked
    return answers


def _checked_prompt(prompt: str | None, has_shortlist: bool, form: str) -> str:
    if has_shortlist and form == "depth_first":
        raise HidecError("A shortlist has no depth. For several labels, use form='paths'.")
    if prompt is None and has_shortlist:
        return CHOOSE_SEVERAL if form == "paths" else CHOOSE_ONE
    if prompt is None:
        return PROMPT
    if "{text}" not in prompt:
        raise HidecError(f"The prompt needs {{text}} where the text goes, but is {prompt!r}.")
    if has_shortlist and "{options}" not in prompt:
        raise HidecError(f"The prompt needs {{options}} where the shortlist goes, but is {prompt!r}.")
    return prompt


def _batches(prompts: list[list[int]], batch_size: int) -> Iterator[list[int]]:
    """The prompts' numbers, longest first."""
    rows = sorted(range(len(prompts)), key=lambda row: -len(prompts[row]))
    for start in range(0, len(rows), batch_size):
        yield rows[start : start + batch_size]


def _flat_taxonomy(menu: Menu) -> Taxonomy:
    """Each of the menu's answers as a top-level node, whose id is the answer."""
    answers = list(menu.nodes)
    return Taxonomy(answers, answers, [[] for _ in answers])


def _chosen_labels(taxonomy: Taxonomy, menu: Menu, ranked: list[Answer]) -> list[Answer]:
    """The labels that the menu's answers stand for, as far as these rank above "None of these"."""
    chosen = []
    for answer in ranked:
        node = menu.nodes[answer["id"]]
        if node is None:
            break
        path = taxonomy.path(node)
        chosen.append({"id": taxonomy.ids[node], "label": join_path(path), "path": path, "score": answer["score"]})
    return chosen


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


def _rank_answers(grammar: TextGrammar, beams: list[Beam]) -> list[Answer]:
    """The nodes in one text's beams, best first.

    Several beams may hold a node, by different spellings or routes. It is listed once, with the
    path of the best beam.
    """
    answers: dict[str, Answer] = {}
    for beam in beams:
        parsed = grammar.parse(beam.tokens)
        for id_, path in zip(parsed.ids, parsed.paths, strict=True):
            if id_ not in answers:
                answers[id_] = {"id": id_, "label": join_path(path), "path": path, "score": 0.0}
            answers[id_]["score"] += math.exp(beam.log_probability)
    return sorted(answers.values(), key=lambda answer: -answer["score"])
