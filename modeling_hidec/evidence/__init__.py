"""Scores from a text's words, which join a network's logits. The files here, but not `fitting`, go into checkpoints."""
