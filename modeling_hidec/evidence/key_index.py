"""Finds many keys at once in a sorted array. A hash table takes far fewer trips to memory than a binary search."""

import numpy as np

from constrained_generation.arrays import Ints

EMPTY = -1
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2**64 divided by the golden ratio. The high bits of a key's product with it are its first slot."""


class KeyIndex:
    """Each distinct key has a slot: the first free one from its hash on. At most half of the slots are used."""

    def __init__(self, sorted_keys: Ints) -> None:
        self._keys = sorted_keys
        starts = np.diff(sorted_keys, prepend=-1).nonzero()[0]
        ends = np.append(starts[1:], len(sorted_keys))
        self._bits = len(starts).bit_length() + 1
        self._starts = np.full(2**self._bits, EMPTY, np.int32)
        self._ends = np.zeros_like(self._starts)

        slots = self._first_slots(sorted_keys[starts])
        while len(slots):
            is_free = self._starts[slots] == EMPTY
            self._starts[slots[is_free]] = starts[is_free]
            has_won = self._starts[slots] == starts
            self._ends[slots[has_won]] = ends[has_won]
            starts = starts[~has_won]
            ends = ends[~has_won]
            slots = self._next_slots(slots[~has_won])

    def find(self, keys: Ints) -> tuple[Ints, Ints, Ints]:
        """The positions of the `keys` that are known, and where the run of each starts and ends in the array."""
        found_slots = np.full(len(keys), EMPTY)
        waiting = np.arange(len(keys) if len(self._keys) else 0)
        slots = self._first_slots(keys)
        while len(waiting):
            starts = self._starts.take(slots)
            is_equal = self._keys.take(starts) == keys
            found_slots[waiting] = np.where(is_equal, slots, EMPTY)
            goes_on = (~is_equal & (starts != EMPTY)).nonzero()[0]
            waiting = waiting.take(goes_on)
            keys = keys.take(goes_on)
            slots = self._next_slots(slots.take(goes_on))
        known = (found_slots != EMPTY).nonzero()[0]
        slots = found_slots.take(known)
        return known, self._starts.take(slots).astype(np.int64), self._ends.take(slots).astype(np.int64)

    def _first_slots(self, keys: Ints) -> Ints:
        return (keys.view(np.uint64) * MULTIPLIER >> np.uint64(64 - self._bits)).view(np.int64)

    def _next_slots(self, slots: Ints) -> Ints:
        return (slots + 1) & (len(self._starts) - 1)
