"""A random sample of a table of any size, in one pass."""

import random
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def sample_stream(items: Iterable[Item], size: int, seed: int) -> tuple[list[Item], int]:
    """Up to `size` of the items in a random order, and how many items there were. This is reservoir sampling."""
    generator = random.Random(seed)
    kept: list[Item] = []
    count = 0
    for count, item in enumerate(items, 1):
        if len(kept) < size:
            kept.append(item)
        elif (place := generator.randrange(count)) < size:
            kept[place] = item
    generator.shuffle(kept)
    return kept, count
