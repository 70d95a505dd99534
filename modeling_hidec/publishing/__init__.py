"""Pushes checkpoints, data sets and the metric to the Hub, each with its card."""
