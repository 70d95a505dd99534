"""A logits processor for any grammar."""

from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor

from constrained_generation.errors import HidecError
from constrained_generation.generation.tracking import Tracker
from constrained_generation.grammars.grammar import Grammar, Parsed, State

LAST_RESORT = -1e4
"""The score of allowed tokens that other processors have all forbidden. It is finite in half precision too."""


def group_logsumexp(logits: Tensor, owners: Tensor, groups: int) -> Tensor:
    """`[groups]`: the log of the summed exponentials of each group's `logits`. No group may be empty."""
    best = logits.new_zeros(groups).scatter_reduce(0, owners, logits.detach(), "amax", include_self=False)
    return best + logits.new_zeros(groups).index_add(0, owners, (logits - best[owners]).exp()).log()


def as_rows(sequences: Any) -> list[list[int]]:
    """The token lists in what `generate` returns."""
    sequences = getattr(sequences, "sequences", sequences)
    rows = sequences.tolist() if isinstance(sequences, Tensor) else list(sequences)
    if rows and isinstance(rows[0], int):
        raise HidecError("Expected a batch of sequences, but got one. Put it in a list.")
    return [row.tolist() if isinstance(row, Tensor) else list(row) for row in rows]


class GrammarLogitsProcessor(LogitsProcessor):
    def __init__(self, grammar: Grammar, renormalize: bool, prompt_length: int | None) -> None:
        self._grammar, self._renormalize = grammar, renormalize
        self._tracker = Tracker(grammar, prompt_length)

    @property
    def prompt_length(self) -> int | None:
        """The number of tokens before the answer, or `None` to detect it. It may be set anew before each call."""
        return self._tracker.prompt_length

    @prompt_length.setter
    def prompt_length(self, value: int | None) -> None:
        self._tracker = Tracker(self._grammar, value)

    def parse(self, sequences: Any, prompt_length: int | None = None) -> list[Parsed]:
        """Read `generate`'s output back, as one `(status, ids, paths)` per row.

        `prompt_length` is needed only for sequences that do not come from this processor's last generation.
        """
        return self._tracker.parse(as_rows(sequences), prompt_length)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """`input_ids` is `[rows, length]` and `scores` is `[rows, vocabulary]`, which is left unchanged."""
        states = self._tracker.states(input_ids.cpu().numpy())
        rows, tokens = self._grammar.allowed(states)
        if tokens.max() >= scores.shape[1]:
            raise HidecError(f"The model scores {scores.shape[1]} tokens, too few for this tokenizer. Use its own.")
        places = torch.from_numpy(rows * scores.shape[1] + tokens).to(scores.device)
        values = scores.take(places)
        masked = scores.new_full(scores.shape, -torch.inf)
        blocked = values.min().item() == -torch.inf
        if blocked or self._renormalize:
            owners = torch.from_numpy(rows).to(scores.device)
            totals = group_logsumexp(values.float(), owners, len(states))
            stuck = totals.isnan()  # Every allowed token of the row is forbidden.
            values = (values - totals[owners]).to(scores.dtype) if self._renormalize else values
            masked.put_(places, values.masked_fill(stuck[owners], LAST_RESORT))
            return self._pass_forced_start(masked, scores, states, stuck) if blocked else masked
        return masked.put_(places, values)

    def _pass_forced_start(self, masked: Tensor, scores: Tensor, states: list[State], stuck: Tensor) -> Tensor:
        """A model such as BART is made to begin with a special token. The answer then starts after it."""
        if not self._grammar.preamble or self._grammar.start not in states:
            return masked
        at_start = torch.tensor([state == self._grammar.start for state in states], device=scores.device)
        best, token = scores.max(1)
        special = torch.isin(token, torch.tensor(list(self._grammar.preamble), device=scores.device))
        return torch.where((stuck & at_start & special & best.isfinite())[:, None], scores, masked)
