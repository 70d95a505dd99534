"""The taxonomy, sets of its nodes, and the node that a label means. Checkpoints carry what the models import."""
