"""A grammar under `generate()` and under our own beam search.

The files that the models import are copied into checkpoints.
"""
