"""Which token may come next. The files that the models import are copied into checkpoints."""
