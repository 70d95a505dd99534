"""Which token may come next. Checkpoints carry what the models import."""
