"""The taxonomy, sets of its nodes, and finding the node that a label means.

The files that the models import are copied into checkpoints.
"""
