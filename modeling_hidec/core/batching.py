"""Cuts rows into batches of similar length, so that little of the work is padding. Only numpy is needed."""

from collections.abc import Callable, Sequence, Sized
from typing import NamedTuple, TypeVar

import numpy as np

from constrained_generation.arrays import Ints, Tokens, ranks

TOKENS_PER_CPU_BATCH = 4096
"""Inference batches hold about this many tokens on a CPU, where larger ones fall out of the cache."""
TOKENS_PER_GPU_BATCH = 32_768
CHARACTERS_PER_TOKEN = 8
"""Most texts have fewer, so a beginning of this many characters per token usually holds enough tokens."""
TEXTS_AT_ONCE = 256
"""A tokenizer gets at most this many texts in one call."""

Encoded = TypeVar("Encoded", bound=Sized)


class Window(NamedTuple):
    """One pass of the encoder over a part of a long text."""

    columns: slice | list[int]
    """The columns of the batch that it reads."""
    repeated: int
    """How many of its first columns an earlier pass has read too."""


def encode_beginnings(
    encode: Callable[[list[str]], Sequence[Encoded]], texts: Sequence[str], most: int
) -> list[Encoded]:
    """What `encode`, which truncates to `most` tokens, gives for each text.

    A tokenizer works through a whole text before it truncates. To save that time it gets only a beginning, and
    a longer one if that held too few tokens.
    """
    encoded: dict[int, Encoded] = {}
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        waiting = list(range(start, min(start + TEXTS_AT_ONCE, len(texts))))
        length = CHARACTERS_PER_TOKEN * most
        while waiting:
            beginnings = [_beginning(texts[row], length) for row in waiting]
            encoded.update(zip(waiting, encode(beginnings), strict=True))
            waiting = [row for row in waiting if len(encoded[row]) < most and len(texts[row]) > length]
            length *= 4
    return [encoded[row] for row in range(len(texts))]


def _beginning(text: str, length: int) -> str:
    """About `length` characters. It ends at the next space if one is near, so that no word is split."""
    space = text.find(" ", length, 2 * length)
    if space < 0:
        return text[: 2 * length]
    return text[:space].rstrip()


def sorted_batches(lengths: Ints, on_cpu: bool, batch_size: int | None = None, most_rows: int = 256) -> list[Ints]:
    """The row numbers of each inference batch, longest texts first. `lengths` is `[rows]`, in tokens.

    A batch has `batch_size` rows, or else as many as suit the device, up to `most_rows`.
    """
    order = np.argsort(-lengths, kind="stable")
    most_tokens = TOKENS_PER_CPU_BATCH if on_cpu else TOKENS_PER_GPU_BATCH
    batches = []
    start = 0
    while start < len(order):
        if batch_size:
            count = batch_size
        else:
            longest = int(lengths[order[start]])
            count = max(1, min(most_tokens // longest, most_rows))
        batches.append(order[start : start + count])
        start += count
    return batches


def padded(rows: Sequence[Tokens], fill: int) -> Ints:
    """`[rows, longest]`, filled on the right. The width is at least 1."""
    width = max(1, *map(len, rows))
    result = np.full((len(rows), width), fill, np.int64)
    for target, row in zip(result, rows, strict=True):
        target[: len(row)] = row
    return result


def shortened(tokens: Tokens, most: int, closing: int) -> Tokens:
    """At most `most` tokens, cut as a tokenizer would: the `closing` special tokens at the end stay."""
    if len(tokens) <= most:
        return tokens
    ids = np.asarray(tokens)
    return np.concatenate([ids[: most - closing], ids[len(ids) - closing :]])


def windows(length: int, window: int | None) -> list[Window]:
    """The passes in which an encoder that takes `window` tokens reads a batch of `length` columns.

    Every pass begins with the first column, which holds the opening special token.
    """
    if window is None or length <= window:
        return [Window(slice(None), repeated=0)]
    passes = [Window(slice(window), repeated=0)]
    new_columns = window - 1
    for start in range(window, length, new_columns):
        end = min(start + new_columns, length)
        passes.append(Window([0, *range(start, end)], repeated=1))
    return passes


def grid_of(owners: Ints, groups: int) -> tuple[Ints, Ints]:
    """Lay items out in a table with one row per group. `owners` is `[items]`: each item's group.

    Returns:
        `[groups, width]`: each group's items, and then 0. And `[items]`: each one's place in the flattened table.
    """
    columns = ranks(owners)
    width = columns.max() + 1
    slots = np.zeros((groups, width), np.int64)
    slots[owners, columns] = np.arange(len(owners))
    return slots, owners * width + columns
