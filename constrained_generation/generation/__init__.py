"""A grammar under `generate()` and under our own beam search.

The modules that Seq2Tree imports are joined into its checkpoints' code.
"""
