"""Reads taxonomy files: one module per form, chosen from the content."""

from constrained_generation.readers.reading import read_and_explain, read_taxonomy

__all__ = ["read_and_explain", "read_taxonomy"]
