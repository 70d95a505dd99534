"""Cuts rows into batches of similar length, so that little of the work is padding. Only numpy is needed."""

from collections.abc import Callable, Sequence, Sized
from typing import TypeVar

import numpy as np

from constrained_generation.arrays import Ints, Tokens, ranks

TOKENS_PER_BATCH = 4096
"""Inference batches hold about this many tokens on a CPU, where larger ones fall out of the cache."""
CHARACTERS_PER_TOKEN = 8
"""More than in most texts, so that one try usually finds enough tokens."""
TEXTS_AT_ONCE = 256

Encoded = TypeVar("Encoded", bound=Sized)


def valid_unicode(text: str) -> str:
    """Tokenizers refuse lone surrogates. Each becomes a question mark, so offsets stay the same."""
    return text.encode("utf-8", "replace").decode()


def encode_beginnings(
    encode: Callable[[list[str]], Sequence[Encoded]], texts: Sequence[str], most: int
) -> list[Encoded]:
    """What `encode` gives for each text, without the cost of the part behind its limit of `most` tokens.

    A tokenizer works through a whole text before it truncates. So it gets a beginning, and a longer one if that
    held too few tokens.
    """
    found: dict[int, Encoded] = {}
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        waiting = list(range(len(texts))[start : start + TEXTS_AT_ONCE])
        length = CHARACTERS_PER_TOKEN * most
        while waiting:
            beginnings = [valid_unicode(_beginning(texts[row], length)) for row in waiting]
            found.update(zip(waiting, encode(beginnings), strict=True))
            waiting = [row for row in waiting if len(found[row]) < most and len(texts[row]) > length]
            length *= 4
    return [found[row] for row in range(len(texts))]


def _beginning(text: str, length: int) -> str:
    """It ends at the next space if one is near, so its last word keeps its tokens."""
    space = text.find(" ", length, 2 * length)
    return text[:space].rstrip() if space >= 0 else text[: 2 * length]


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
