"""Counts how good answers are. It needs no torch."""
