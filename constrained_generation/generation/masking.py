"""A logits processor for any grammar."""

from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor

from constrained_generation.errors import HidecError
from constrained_generation.generation.tracking import Tracker
from constrained_generation.grammars.grammar import Grammar, Parsed, State
from constrained_generation.tensors import group_logsumexp

LAST_RESORT = -1e4
"""The score of a row's allowed tokens if other processors forbid them all. It fits in float16."""


def as_rows(sequences: Any) -> list[list[int]]:
    """The token lists in what `generate` returns: a tensor, or an output with `sequences`."""
    rows = _as_list(getattr(sequences, "sequences", sequences))
    if rows and isinstance(rows[0], int):
        raise HidecError("Expected a batch of sequences, but got one. Put it in a list.")
    return [_as_list(row) for row in rows]


def _as_list(values: Any) -> list[Any]:
    return values.tolist() if isinstance(values, Tensor) else list(values)


class GrammarLogitsProcessor(LogitsProcessor):
    """Sets the scores of the tokens that a grammar forbids to `-inf`."""

    def __init__(self, grammar: Grammar, renormalize: bool, prompt_length: int | None) -> None:
        self._grammar = grammar
        self._renormalize = renormalize
        self._tracker = Tracker(grammar, prompt_length)

    @property
    def prompt_length(self) -> int | None:
        """The number of tokens before the answer, or `None` to detect it. Settable between calls."""
        return self._tracker.prompt_length

    @prompt_length.setter
    def prompt_length(self, value: int | None) -> None:
        self._tracker = Tracker(self._grammar, value)

    def parse(self, sequences: Any, prompt_length: int | None = None) -> list[Parsed]:
        """Read `generate`'s output back, as one `(status, ids, paths)` per row: `complete`, `cut_off` or `dead`.

        Args:
            prompt_length: Needed only for sequences that do not come from this processor's last generation.
        """
        return self._tracker.parse(as_rows(sequences), prompt_length)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """`input_ids` is `[rows, length]`. `scores` is `[rows, vocabulary]`, and is not changed."""
        states = self._tracker.states(input_ids.cpu().numpy())
        rows, tokens = self._grammar.allowed(states)
        vocabulary_size = scores.shape[1]
        if tokens.max() >= vocabulary_size:
            raise HidecError(f"The model scores {vocabulary_size} tokens, too few for this tokenizer. Use its own.")
        flat_positions = torch.from_numpy(rows * vocabulary_size + tokens).to(scores.device)
        allowed_scores = scores.flatten().index_select(0, flat_positions)  # MPS has neither `take` nor `put_`.
        masked = scores.new_full(scores.shape, -torch.inf)
        others_forbid_some = allowed_scores.min().item() == -torch.inf
        if not (others_forbid_some or self._renormalize):
            masked.view(-1).scatter_(0, flat_positions, allowed_scores)
            return masked

        owners = torch.from_numpy(rows).to(scores.device)
        totals = group_logsumexp(allowed_scores.float(), owners, len(states))
        is_stuck = totals.isnan()  # Other processors forbid every allowed token of the row.
        if self._renormalize:
            allowed_scores = (allowed_scores - totals[owners]).to(scores.dtype)
        masked.view(-1).scatter_(0, flat_positions, allowed_scores.masked_fill(is_stuck[owners], LAST_RESORT))
        if others_forbid_some:
            return self._pass_forced_start(masked, scores, states, is_stuck)
        return masked

    def _pass_forced_start(
        self,
        masked: Tensor,
        scores: Tensor,
        states: list[State],
        is_stuck: Tensor,
    ) -> Tensor:
        """Leave unmasked the rows that are forced to begin with a special token, as BART's are.

        `masked` and `scores` are `[rows, vocabulary]`, and `is_stuck` is `[rows]`.
        """
        grammar = self._grammar
        if not grammar.preamble or grammar.start not in states:
            return masked
        at_start = torch.tensor([state == grammar.start for state in states], device=scores.device)
        preamble = torch.tensor(list(grammar.preamble), device=scores.device)
        best_scores, best_tokens = scores.max(dim=1)
        wants_preamble = torch.isin(best_tokens, preamble) & best_scores.isfinite()
        is_forced = is_stuck & at_start & wants_preamble
        return torch.where(is_forced[:, None], scores, masked)
