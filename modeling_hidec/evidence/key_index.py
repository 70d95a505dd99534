"""Finds many keys at once in a sorted array. A hash table takes far fewer trips to memory than a binary search."""

import numpy as np

from constrained_generation.arrays import Ints

EMPTY = -1
SLOTS_PER_KEY = 2
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2**64 divided by the golden ratio. The high bits of a product with it are the hash."""
HASH_BITS = 32


class KeyIndex:
    """A key has a group in its high bits, and a member in its `member_bits` low ones.

    Each distinct key has a slot: the first free one from its hash on. A group's hashes lie in one stretch of the table,
    which stays in the processor's cache while its members are looked up.
    """

    def __init__(self, sorted_keys: Ints, member_bits: int) -> None:
        self._keys = sorted_keys
        self._member_bits = member_bits
        starts = np.diff(sorted_keys, prepend=-1).nonzero()[0]
        ends = np.append(starts[1:], len(sorted_keys))
        self._starts = np.full(SLOTS_PER_KEY * len(sorted_keys) + 1, EMPTY, np.int32)
        self._ends = np.zeros_like(self._starts)

        keys = sorted_keys[starts]
        slots = self._first_slots(keys, *np.unique(keys >> member_bits, return_counts=True))
        while len(slots):
            is_free = self._starts[slots] == EMPTY
            self._starts[slots[is_free]] = starts[is_free]
            has_won = self._starts[slots] == starts
            self._ends[slots[has_won]] = ends[has_won]
            starts = starts[~has_won]
            ends = ends[~has_won]
            slots = self._next_slots(slots[~has_won])

    def find(self, groups: Ints, counts: Ints, members: Ints) -> tuple[Ints, Ints, Ints]:
        """The positions of the `members` that are known, and where the run of each starts and ends in the array.

        The first of the `groups` has the first `counts[0]` members, and so on.
        """
        keys = (groups << self._member_bits).repeat(counts) | members
        found_slots = np.full(len(keys), EMPTY)
        slots = self._first_slots(keys, groups, counts)
        waiting = (self._starts.take(slots) != EMPTY).nonzero()[0]
        slots = slots.take(waiting)
        while len(waiting):
            starts = self._starts.take(slots)
            is_equal = self._keys.take(starts) == keys.take(waiting)
            found_slots[waiting] = np.where(is_equal, slots, EMPTY)
            goes_on = (~is_equal & (starts != EMPTY)).nonzero()[0]
            waiting = waiting.take(goes_on)
            slots = self._next_slots(slots.take(goes_on))
        known = (found_slots != EMPTY).nonzero()[0]
        slots = found_slots.take(known)
        return known, self._starts.take(slots).astype(np.int64), self._ends.take(slots).astype(np.int64)

    def _first_slots(self, keys: Ints, groups: Ints, counts: Ints) -> Ints:
        lowest = groups << self._member_bits
        firsts = self._keys.searchsorted(lowest)
        sizes = self._keys.searchsorted(lowest | (2**self._member_bits - 1), "right") - firsts
        slots = (keys.view(np.uint64) * MULTIPLIER >> np.uint64(64 - HASH_BITS)).view(np.int64)
        slots *= (SLOTS_PER_KEY * sizes).repeat(counts)
        slots >>= HASH_BITS
        slots += (SLOTS_PER_KEY * firsts).repeat(counts)
        return slots

    def _next_slots(self, slots: Ints) -> Ints:
        return (slots + 1) % len(self._starts)
