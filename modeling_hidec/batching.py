"""Cuts rows into batches of similar length, so that little of the work is padding. Only numpy is needed."""

from collections.abc import Sequence

import numpy as np

from constrained_generation.arrays import Ints, ranks

from .lexicon import Tokens

TOKENS_PER_BATCH = 4096
"""Inference batches hold about this many tokens on a CPU, where larger ones fall out of the cache."""


def valid_unicode(text: str) -> str:
    """Tokenizers refuse lone surrogates. Each becomes a question mark, so offsets stay the same."""
    return text.encode("utf-8", "replace").decode()


def sorted_batches(lengths: Ints, on_cpu: bool, batch_size: int | None = None, most_rows: int = 256) -> list[Ints]:
    """Row numbers for inference, longest first: `batch_size` at a time, or as many as suit the device."""
    order = np.argsort(-lengths, kind="stable")
    budget = TOKENS_PER_BATCH * (1 if on_cpu else 8)
    batches, start = [], 0
    while start < len(order):
        count = batch_size or max(1, min(budget // int(lengths[order[start]]), most_rows))
        batches.append(order[start : start + count])
        start += count
    return batches


def padded(rows: Sequence[Tokens], fill: int) -> Ints:
    """`[rows, longest]`, filled on the right. The width is at least 1."""
    result = np.full((len(rows), max(1, *map(len, rows))), fill, np.int64)
    for target, row in zip(result, rows, strict=True):
        target[: len(row)] = row
    return result


def shortened(tokens: Tokens, most: int, closing: int) -> Tokens:
    """As a tokenizer would cut the text: its `closing` special tokens stay."""
    return (
        tokens if len(tokens) <= most else np.concatenate([tokens[: most - closing], tokens[len(tokens) - closing :]])
    )


def windows(length: int, window: int | None) -> list[tuple[slice | list[int], int]]:
    """The columns that the encoder reads in each pass, and how many of them repeat an earlier pass's."""
    if window is None or length <= window:
        return [(slice(None), 0)]
    later = ([0, *range(start, min(start + window - 1, length))] for start in range(window, length, window - 1))
    return [(slice(window), 0), *((places, 1) for places in later)]


def grid_of(owners: Ints, groups: int) -> tuple[Ints, Ints]:
    """`[groups, width]` with each group's items, and 0 where it has no more; and each item's place in that table."""
    columns = ranks(owners)
    slots = np.zeros((groups, columns.max() + 1), np.int64)
    slots[owners, columns] = np.arange(len(owners))
    return slots, owners * slots.shape[1] + columns
