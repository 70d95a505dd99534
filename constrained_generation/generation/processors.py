"""The two ways to hand a taxonomy to `generate`."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from constrained_generation.generation.masking import GrammarLogitsProcessor
from constrained_generation.generation.tracking import Tracker
from constrained_generation.grammars.text_grammars import build_grammar
from constrained_generation.labels.taxonomy import Taxonomy


class TaxonomyLogitsProcessor(GrammarLogitsProcessor):
    """Holds any language model's `generate` to a taxonomy. Forbidden tokens become `-inf`.

    One processor serves any number of calls, one at a time. In assisted decoding both models need the same tokenizer.
    If `min_new_tokens` or another processor forbids every token that the taxonomy allows, the taxonomy wins.

    Args:
        form: `path` writes `A > B`, `paths` writes `A > B | C`, and `depth_first` writes
            `A > B > POP > POP`.
        leaves_only: A path ends at a leaf. Otherwise it may end at any node.
        max_paths: The most paths in the forms that write several.
        renormalize: Turn the allowed scores into log-probabilities over the allowed tokens. With
            `length_penalty=0`, a beam wide enough for all answers then ranks them by their exact probability.
        eos_token_id: The token that ends an answer, if it is not the tokenizer's.
        prompt_length: The number of tokens before the answer, padding included. It is detected,
            except when a new prompt extends the last output: that looks like one more step of the
            same generation.
    """

    def __init__(
        self,
        taxonomy: Taxonomy,
        tokenizer: Any,
        *,
        form: str = "path",
        leaves_only: bool = True,
        max_paths: int | None = None,
        renormalize: bool = False,
        eos_token_id: int | None = None,
        prompt_length: int | None = None,
    ) -> None:
        grammar = build_grammar(taxonomy, tokenizer, form, leaves_only, max_paths, eos_token_id)
        super().__init__(grammar, renormalize, prompt_length)


def prefix_allowed_tokens_fn(
    taxonomy: Taxonomy,
    tokenizer: Any,
    *,
    form: str = "path",
    leaves_only: bool = True,
    max_paths: int | None = None,
    eos_token_id: int | None = None,
    prompt_length: int | None = None,
) -> Callable[[int, Tensor], list[int]]:
    """A function for `generate`'s argument of this name.

    It allows the same tokens as `TaxonomyLogitsProcessor` with the same options, but is slower.
    """
    grammar = build_grammar(taxonomy, tokenizer, form, leaves_only, max_paths, eos_token_id)
    trackers: dict[int, Tracker] = defaultdict(lambda: Tracker(grammar, prompt_length))

    def allowed_tokens(batch_id: int, input_ids: Tensor) -> list[int]:
        """`input_ids` is `[length]`: one row, with its prompt."""
        rows = input_ids.cpu().numpy()[np.newaxis]
        states = trackers[batch_id].states(rows)
        _, tokens = grammar.allowed(states)
        return tokens.tolist()

    return allowed_tokens
