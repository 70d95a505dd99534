"""A grammar under `generate()` and under our own beam search. Checkpoints carry what the models import."""
