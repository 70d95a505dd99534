"""From texts and labels to the tensors that `forward` takes."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from constrained_generation.arrays import Tokens
from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label
from constrained_generation.labels.node_sets import PADDING, NodeSets
from modeling_hidec.core.batching import encode_beginnings, padded, shortened
from modeling_hidec.core.predictor import Predictor

_TOKENIZING = threading.Lock()
"""A tokenizer keeps its limit as state, and fails if a thread changes it during another's call."""


def pad(rows: Sequence[Tokens], fill: int) -> Tensor:
    """`[rows, longest]`"""
    return torch.from_numpy(padded(rows, fill))


class TokenizingMixin(Predictor):
    tokenizer: PreTrainedTokenizerBase = None

    @property
    def pad_id(self) -> int:
        if self.tokenizer is None:
            return 0
        return self.tokenizer.pad_token_id or 0

    @property
    def closing_tokens(self) -> int:
        """How many special tokens the tokenizer puts behind a text."""
        encoded = self.call_tokenizer("a", self.config.read_tokens, return_special_tokens_mask=True)
        from_the_end = encoded["special_tokens_mask"][::-1]
        return [*from_the_end, 0].index(0)

    def call_tokenizer(self, texts: str | list[str], most: int, **options: bool) -> Any:
        if self.tokenizer is None:
            raise HidecError("The model has no tokenizer. Set model.tokenizer to its encoder's.")
        unwanted = {"return_attention_mask": False, "return_token_type_ids": False}
        with _TOKENIZING:
            return self.tokenizer(texts, truncation=True, max_length=most, **unwanted, **options)

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        rows = self.encode_read_parts(lambda parts: self.call_tokenizer(parts, most)["input_ids"], texts, most)
        return [ids or [self.pad_id] for ids in rows]

    def decode_tokens(self, tokens: Sequence[Tokens]) -> list[str]:
        with _TOKENIZING:
            return self.tokenizer.batch_decode([list(map(int, ids)) for ids in tokens], skip_special_tokens=True)

    def encode_read_parts(self, encode: Callable[[list[str]], Sequence[Any]], texts: list[str], most: int) -> list[Any]:
        """`encode_beginnings`, except for a tokenizer that keeps the end of a long text."""
        if self.tokenizer is not None and self.tokenizer.truncation_side == "left":
            return list(encode(texts))
        return encode_beginnings(encode, texts, most)

    def prepare(self, texts: Iterable[str], labels: Iterable[Iterable[Label]]) -> dict[str, list[list[int]]]:
        """Training features for `Dataset.map(batched=True)`. Each text has a list of ids, names or paths."""
        nodes = []
        for row in labels:
            row_labels = [row] if isinstance(row, str) else row or []
            nodes.append(self.lookup.find_all(row_labels))
        deepest = NodeSets.from_lists(nodes).deepest(self.taxonomy)
        return {"input_ids": self.tokenize(texts), "labels": deepest.to_lists()}

    def collate(self, features: Sequence[Mapping[str, Any]], max_tokens: int | None = None) -> dict[str, Tensor]:
        """Pad rows of `prepare`'s features into the arguments of `forward`. This is `Trainer`'s `data_collator`.

        The encoder gets `max_tokens` of each row, by default the config's. The lexical channel gets all.
        """
        rows = [row["input_ids"] for row in features]
        most = max_tokens or self.config.max_tokens
        batch = {}
        if self.config.read_tokens > most and max(map(len, rows)) > most:
            batch["lexical_ids"] = pad(rows, PADDING)
            closing = self.closing_tokens
            rows = [shortened(ids, most, closing) for ids in rows]
        tokens = pad(rows, PADDING)
        is_token = tokens != PADDING
        batch["input_ids"] = tokens.where(is_token, self.pad_id)
        batch["attention_mask"] = is_token.long()
        if "labels" in features[0]:
            batch["labels"] = pad([row["labels"] for row in features], PADDING)
        return batch
