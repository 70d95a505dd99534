"""Folders for the Hub: checkpoints, data sets and the metric, each with its card."""
